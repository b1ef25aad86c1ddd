#pragma once

#include <dlfcn.h>

#ifdef GPUFERRY_HAS_CUDA
#include <cuda.h>
#endif
#ifdef GPUFERRY_HAS_OPENCL
#include <CL/cl.h>
#endif

// A driver's function, for tests that play the user's part: `GPUFERRY_CU(cuInit)(0)`.
#define GPUFERRY_NATIVE(library, function, name) \
  reinterpret_cast<decltype(&::function)>(dlsym(dlopen(library, RTLD_NOW), name))  // NOLINT(bugprone-macro-parentheses)
#define GPUFERRY_NATIVE_NAME(function) #function
#define GPUFERRY_CU(function) GPUFERRY_NATIVE("libcuda.so.1", function, GPUFERRY_NATIVE_NAME(function))
#define GPUFERRY_CL(function) GPUFERRY_NATIVE("libOpenCL.so.1", function, #function)
