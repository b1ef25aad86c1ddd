// One kernel source for CUDA C++ (nvcc, NVRTC) and OpenCL C 1.2 or later. It needs no other header.
//
//   GF_KERNEL void scale(GF_ARRAY(float, values), gf_u64 size, float factor) {
//     const gf_u64 i = gf_thread_id();
//     if (i < size) values[i] *= factor;
//   }
//
// Exactly one of GF_CUDA, GF_OPENCL and GF_CPU is defined. A host compiler gets the types and the qualifiers.
#ifndef GPUFERRY_KERNEL_PORTABLE_H
#define GPUFERRY_KERNEL_PORTABLE_H

// NOLINTBEGIN: this is also C.

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)
#define GF_OPENCL 1
#define GF_KERNEL __kernel         // An entry point.
#define GF_FUNCTION static inline  // A function that kernels call.
#define GF_GLOBAL __global         // Qualifies a pointer to device memory, or to memory shared with the host.
#define GF_LOCAL __local           // Declares a variable that a block shares.
#define GF_CONSTANT __constant     // Qualifies a pointer to a string literal.
typedef char gf_i8;
typedef long gf_i64;
typedef unsigned long gf_u64;
#else
#if defined(__CUDACC__)
#define GF_CUDA 1
#define GF_KERNEL extern "C" __global__
#define GF_FUNCTION __device__ inline
#define GF_LOCAL __shared__
#else
#define GF_CPU 1
#define GF_FUNCTION inline
#endif
#define GF_GLOBAL
#define GF_CONSTANT const
typedef signed char gf_i8;
typedef long long gf_i64;
typedef unsigned long long gf_u64;
#endif

typedef unsigned char gf_u8;
typedef short gf_i16;
typedef unsigned short gf_u16;
typedef int gf_i32;
typedef unsigned int gf_u32;

// What a kernel holds of a host function, channel, feed or appender. Each of those has a type of its own whose only
// data is a `gf_handle` named `handle`.
typedef struct gf_handle {
  GF_GLOBAL gf_u8* shared;  // Memory that the host reads and writes while the kernel runs.
  GF_GLOBAL gf_u8* device;
  gf_u64 constants[4];
} gf_handle;

// The last constant of a handle that no host serves while the kernel runs.
#define GF_NEVER_LIVE (~(gf_u64)0)

// Parameters of a kernel: GF_ARRAY(const float, x) is `const float* x`, and GF_HANDLE(gf_appender, out) is
// `gf_appender out`.
//
// OpenCL can pass neither an address inside a buffer nor a struct of pointers, so there each is several parameters,
// which a matching `_BIND` macro puts together. For each `GF_X(...)` in a kernel's parameter list, `Kernel` writes
// `GF_X_BIND(...)` at the start of the body. It also reads the names of these parameters.
#ifdef GF_OPENCL
#define GF_ARRAY(type, name) __global type *name##_gf_buffer, gf_u64 name##_gf_offset
#define GF_ARRAY_BIND(type, name) \
  __global type* name = (__global type*)((__global gf_u8*)name##_gf_buffer + name##_gf_offset);
#define GF_HANDLE(type, name) \
  __global gf_u8 *name##_gf_shared, __global gf_u8 *name##_gf_device, ulong4 name##_gf_is_##type
#define GF_HANDLE_BIND(type, name)                   \
  type name;                                         \
  name.handle.shared = name##_gf_shared;             \
  name.handle.device = name##_gf_device;             \
  name.handle.constants[0] = name##_gf_is_##type.s0; \
  name.handle.constants[1] = name##_gf_is_##type.s1; \
  name.handle.constants[2] = name##_gf_is_##type.s2; \
  name.handle.constants[3] = name##_gf_is_##type.s3;
#else
#define GF_ARRAY(type, name) type* name
#define GF_ARRAY_BIND(type, name)
#define GF_HANDLE(type, name) type name
#define GF_HANDLE_BIND(type, name)
#endif

// A thread's place along the first axis of the launch, a barrier for its block, and an addition that returns the
// earlier value.
#if defined(GF_OPENCL)
#define gf_thread_id() ((gf_u64)get_global_id(0))
#define gf_thread_count() ((gf_u64)get_global_size(0))
#define gf_block_id() ((gf_u32)get_group_id(0))
#define gf_block_count() ((gf_u32)get_num_groups(0))
#define gf_local_id() ((gf_u32)get_local_id(0))
#define gf_block_size() ((gf_u32)get_local_size(0))
#define gf_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define gf_atomic_add(address, value) atomic_add(address, value)
#elif defined(GF_CUDA)
#define gf_thread_id() ((gf_u64)blockIdx.x * blockDim.x + threadIdx.x)
#define gf_thread_count() ((gf_u64)gridDim.x * blockDim.x)
#define gf_block_id() ((gf_u32)blockIdx.x)
#define gf_block_count() ((gf_u32)gridDim.x)
#define gf_local_id() ((gf_u32)threadIdx.x)
#define gf_block_size() ((gf_u32)blockDim.x)
#define gf_barrier() __syncthreads()
#define gf_atomic_add(address, value) atomicAdd(address, value)
#endif

// NOLINTEND

#endif
