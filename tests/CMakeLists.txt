find_package(GTest REQUIRED)

set(GPUFERRY_TESTS_LEFT_OUT "" CACHE STRING "Folders of tests/ that gpuferry_tests is built without")
set(folders support core backend codec memory transfer data kernel live io program store limits)
list(REMOVE_ITEM folders "" ${GPUFERRY_TESTS_LEFT_OUT})
list(TRANSFORM folders APPEND /*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
add_executable(gpuferry_tests ${sources})
target_include_directories(gpuferry_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(gpuferry_tests PRIVATE gpuferry_objects gpuferry_driver_headers GTest::gtest GTest::gtest_main)
set_source_files_properties(support/device_test.cpp PROPERTIES COMPILE_DEFINITIONS GPUFERRY_TEST_INTERNALS)
# Optimising test code costs minutes of build time and finds nothing.
target_compile_options(gpuferry_tests PRIVATE -O0)
set_target_properties(gpuferry_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
gpuferry_warnings(gpuferry_tests)

add_test(NAME gpuferry_tests COMMAND gpuferry_tests --gtest_brief=1)
# PoCL would compile each kernel again for each block size.
set_tests_properties(gpuferry_tests PROPERTIES TIMEOUT 900 ENVIRONMENT
  "GPUFERRY_FORCE_STAGING=1;POCL_WORK_GROUP_SPECIALIZATION=0;GPUFERRY_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernel-cache")

# Apart, since a second device would double every suite.
add_test(NAME two_devices COMMAND gpuferry_tests --gtest_brief=1 --gtest_filter=TwoDevices.*)
set_tests_properties(two_devices PROPERTIES TIMEOUT 300 ENVIRONMENT
  "GPUFERRY_FORCE_STAGING=1;POCL_WORK_GROUP_SPECIALIZATION=0;POCL_DEVICES=pthread pthread")

add_subdirectory(c_api)
add_subdirectory(export)
add_subdirectory(faults)

option(GPUFERRY_TESTS_UNITY "Compile the tests' sources in batches, with scripts/unity.py" OFF)
if(GPUFERRY_TESTS_UNITY)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  foreach(target gpuferry_tests gpuferry_fault_tests)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16
      CXX_COMPILER_LAUNCHER "${Python_EXECUTABLE};${PROJECT_SOURCE_DIR}/scripts/unity.py")
    # GCC takes a source that is included for a header.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endforeach()
endif()

# scripts/unity.py knows only C++.
set_target_properties(gpuferry_c_tests PROPERTIES UNITY_BUILD OFF)

if(NOT GPUFERRY_SANITIZE)
  add_subdirectory(protocol)
endif()

if(GPUFERRY_CUDA AND NOT GPUFERRY_SANITIZE)
  find_package(CUDAToolkit 12.0 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    include(${PROJECT_SOURCE_DIR}/cmake/cuda_source.cmake)
    foreach(name own_launch own_channel)
      add_executable(gpuferry_${name}_test)
      gpuferry_cuda_source(gpuferry_${name}_test live/${name}.cu)
      target_link_libraries(gpuferry_${name}_test PRIVATE gpuferry::gpuferry)
      set_target_properties(gpuferry_${name}_test PROPERTIES LINKER_LANGUAGE CXX)
      add_test(NAME ${name} COMMAND gpuferry_${name}_test)
      set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120)
    endforeach()
    add_test(NAME own_channel_blocking COMMAND gpuferry_own_channel_test)
    set_tests_properties(own_channel_blocking PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120
      ENVIRONMENT "CUDA_LAUNCH_BLOCKING=1;CUDA_DEVICE_MAX_CONNECTIONS=1")
  endif()
endif()
