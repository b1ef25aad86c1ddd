find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  support/*.cpp core/*.cpp backend/*.cpp memory/*.cpp transfer/*.cpp data/*.cpp kernel/*.cpp live/*.cpp)
add_executable(gpuferry_tests ${sources})
target_include_directories(gpuferry_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpuferry_tests PRIVATE gpuferry_objects gpuferry_driver_headers GTest::gtest GTest::gtest_main)
set_source_files_properties(support/device_test.cpp PROPERTIES COMPILE_DEFINITIONS GPUFERRY_TEST_INTERNALS)
# Optimising test code costs minutes of build time and finds nothing.
target_compile_options(gpuferry_tests PRIVATE -O0)
set_target_properties(gpuferry_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
gpuferry_warnings(gpuferry_tests)

add_test(NAME gpuferry_tests COMMAND gpuferry_tests --gtest_brief=1)
set_tests_properties(gpuferry_tests PROPERTIES ENVIRONMENT GPUFERRY_FORCE_STAGING=1 TIMEOUT 900)
