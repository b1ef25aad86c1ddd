# The protocols between kernels and the host, run between CPU threads under ThreadSanitizer. They need none of the
# library, so this builds in seconds beside an ordinary build.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gpuferry_protocol_tests EXCLUDE_FROM_ALL ${sources}
  ${PROJECT_SOURCE_DIR}/src/core/fail.cpp
  ${PROJECT_SOURCE_DIR}/src/live/call_server.cpp
  ${PROJECT_SOURCE_DIR}/src/live/channel_ring.cpp
)
target_include_directories(gpuferry_protocol_tests PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpuferry_protocol_tests PRIVATE fmt::fmt GTest::gtest GTest::gtest_main Threads::Threads)
target_compile_options(gpuferry_protocol_tests PRIVATE -O1 -g1 -fsanitize=thread)
target_link_options(gpuferry_protocol_tests PRIVATE -fsanitize=thread)
set_target_properties(gpuferry_protocol_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
gpuferry_warnings(gpuferry_protocol_tests)
