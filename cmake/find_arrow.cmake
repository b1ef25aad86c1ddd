# Defines the target gpuferry_arrow (Arrow C++ and its Parquet library): from an installed Arrow, else from the pyarrow
# wheel of Python_EXECUTABLE. Where neither serves, it sets `why_not` instead.
function(gpuferry_find_arrow why_not)
  set(oldest 23)

  find_package(Arrow QUIET CONFIG)
  if(Arrow_FOUND AND Arrow_VERSION VERSION_GREATER_EQUAL oldest)
    find_package(Parquet QUIET CONFIG HINTS ${Arrow_DIR}/../Parquet)
  endif()
  if(TARGET Arrow::arrow_shared AND TARGET Parquet::parquet_shared)
    message(STATUS "gpuferry: Arrow ${Arrow_VERSION} from ${Arrow_DIR}")
    add_library(gpuferry_arrow INTERFACE)
    target_link_libraries(gpuferry_arrow INTERFACE Parquet::parquet_shared Arrow::arrow_shared)
    return()
  endif()

  set(absent "no Arrow C++ ${oldest} or newer with Parquet is installed")
  find_package(Python QUIET COMPONENTS Interpreter)
  if(NOT Python_Interpreter_FOUND)
    set(${why_not} "${absent}, and there is no Python to take pyarrow's from" PARENT_SCOPE)
    return()
  endif()
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('pyarrow').submodule_search_locations[0])"
    OUTPUT_VARIABLE wheel RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed OR NOT EXISTS "${wheel}/include/arrow/util/config.h")
    set(${why_not} "${absent}, and ${Python_EXECUTABLE} has no pyarrow wheel" PARENT_SCOPE)
    return()
  endif()

  # An upgrade of the wheel renames its libraries.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${wheel}/include/arrow/util/config.h")
  file(READ "${wheel}/include/arrow/util/config.h" config)
  string(REGEX REPLACE ".*ARROW_VERSION_STRING \"([^\"]+)\".*" "\\1" version "${config}")
  string(REGEX REPLACE ".*ARROW_SO_VERSION \"([^\"]+)\".*" "\\1" so_version "${config}")
  set(arrow "${wheel}/libarrow.so.${so_version}")
  set(parquet "${wheel}/libparquet.so.${so_version}")
  if(version VERSION_LESS oldest)
    set(${why_not} "${absent}, and the pyarrow of ${Python_EXECUTABLE} is ${version}" PARENT_SCOPE)
  elseif(NOT EXISTS "${arrow}" OR NOT EXISTS "${parquet}")
    set(${why_not} "${absent}, and ${wheel} holds no Arrow libraries" PARENT_SCOPE)
  else()
    message(STATUS "gpuferry: Arrow ${version} from ${wheel}")
    add_library(gpuferry_arrow INTERFACE)
    target_include_directories(gpuferry_arrow SYSTEM INTERFACE "${wheel}/include")
    target_link_libraries(gpuferry_arrow INTERFACE "${parquet}" "${arrow}")
  endif()
endfunction()
