include(${PROJECT_SOURCE_DIR}/cmake/find_arrow.cmake)
gpuferry_find_arrow(why_not)
if(NOT TARGET gpuferry_arrow)
  gpuferry_leave_out(arrow "${why_not}")
  return()
endif()

gpuferry_shared_library(gpuferry_arrow_io arrow_io
  convert.cpp device_file.cpp feather_footer.cpp format.cpp input_file.cpp ipc_read.cpp ipc_write.cpp read.cpp write.cpp
  parquet_footer.cpp validator.cpp
  csv/block.cpp csv/columns.cpp csv/dialect.cpp csv/outline.cpp csv/reader.cpp csv/text.cpp csv/values.cpp)
# The core library hides its helpers for messages and output files, so this one has its own copy of their code.
target_sources(gpuferry_arrow_io PRIVATE ${PROJECT_SOURCE_DIR}/src/core/fail.cpp ${PROJECT_SOURCE_DIR}/src/io/output_file.cpp)
target_include_directories(gpuferry_arrow_io PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpuferry_arrow_io PUBLIC gpuferry $<BUILD_INTERFACE:gpuferry_arrow> PRIVATE fmt::fmt Threads::Threads)
# Beside conda's Arrow lies GNU libiconv, whose header hides the C library's and renames its functions.
get_target_property(arrow_folder gpuferry_arrow ARROW_FOLDER)
if(EXISTS "${arrow_folder}/libiconv.so" AND EXISTS "${arrow_folder}/../include/iconv.h")
  target_link_libraries(gpuferry_arrow_io PRIVATE "${arrow_folder}/libiconv.so")
endif()
# Arrow does the work in these, and optimising its headers further would only slow the first build.
set_source_files_properties(device_file.cpp input_file.cpp read.cpp write.cpp csv/dialect.cpp
  csv/outline.cpp csv/reader.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
set_source_files_properties(convert.cpp ipc_read.cpp ipc_write.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
gpuferry_warnings(gpuferry_arrow_io)
