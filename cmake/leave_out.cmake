# Says that an optional part is not built, and why. That is an error if GPUFERRY_REQUIRE names the part.
function(gpuferry_leave_out part reason)
  if(part IN_LIST GPUFERRY_REQUIRE)
    message(FATAL_ERROR "gpuferry: GPUFERRY_REQUIRE names ${part}, but ${reason}")
  endif()
  message(STATUS "gpuferry: leaving out ${part}: ${reason}")
  set_property(GLOBAL PROPERTY GPUFERRY_LEFT_OUT_${part} "${reason}")
endfunction()
