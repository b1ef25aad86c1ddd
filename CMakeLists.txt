cmake_minimum_required(VERSION 3.22)
project(gpuferry VERSION 0.1.0 LANGUAGES CXX)

option(GPUFERRY_CUDA "Build the CUDA back end, if the toolkit is found" ON)
option(GPUFERRY_OPENCL "Build the OpenCL back end, if its headers are found" ON)
option(GPUFERRY_ARROW_IO "Build gpuferry::arrow_io, if Arrow C++ is found" ON)
option(GPUFERRY_CLI "Build the command-line tool" ${PROJECT_IS_TOP_LEVEL})
option(GPUFERRY_PYTHON "Build the Python extension" OFF)
option(GPUFERRY_TESTS "Build the tests" OFF)
option(GPUFERRY_BENCHMARKS "Build the benchmarks" OFF)
option(GPUFERRY_EXAMPLES "Build the examples" OFF)
option(GPUFERRY_WERROR "Treat warnings as errors" OFF)
set(GPUFERRY_REQUIRE "" CACHE STRING "Parts that must not be left out, such as cuda;opencl;arrow;cli")
set(GPUFERRY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(GPUFERRY_SANITIZE)
  add_compile_options(-fsanitize=${GPUFERRY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUFERRY_SANITIZE})
endif()

# Turns on the project's warnings for one target.
function(gpuferry_warnings target)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion>
    $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${GPUFERRY_WERROR}>>:-Werror>)
endfunction()

include(cmake/leave_out.cmake)

find_package(Threads REQUIRED)
find_package(fmt 8 REQUIRED)

add_subdirectory(src)

# Builds an optional part, if it is switched on.
function(gpuferry_part switch folder)
  if(${switch} AND EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endfunction()

if(GPUFERRY_TESTS)
  enable_testing()
endif()
gpuferry_part(GPUFERRY_ARROW_IO src/arrow_io)
gpuferry_part(GPUFERRY_CLI cli)
gpuferry_part(GPUFERRY_PYTHON python)
gpuferry_part(GPUFERRY_BENCHMARKS benchmarks)
gpuferry_part(GPUFERRY_EXAMPLES examples)
if(GPUFERRY_TESTS)
  add_subdirectory(tests)
  if(TARGET gpuferry::arrow_io)
    add_subdirectory(tests/arrow_io)
  endif()
endif()
