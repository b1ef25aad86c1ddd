// Calls from a running kernel to a `HostFunction`, in CUDA C++ and OpenCL C. Any thread may call, at any point.
//
//   GF_KERNEL void convert(GF_HANDLE(gf_caller, rate), GF_ARRAY(const gf_i64, keys), GF_ARRAY(double, rates)) {
//     const gf_i64 key = keys[gf_thread_id()];
//     double value;
//     if (gf_call(rate, &key, &value) == GF_OK) rates[gf_thread_id()] = value;
//   }
//
// The host handles each thread's calls to one function in the order in which that thread made them. live_layout.h lists
// the statuses.
#ifndef GPUFERRY_KERNEL_CALL_H
#define GPUFERRY_KERNEL_CALL_H

#include "gpuferry/kernel/call_port.h"
#include "gpuferry/kernel/caller.h"

// NOLINTBEGIN: this is also C.

// Waits for the result, which is zero unless the status is GF_OK. Several arguments go in one struct. On OpenCL both
// pointers are to the thread's own variables. Sizes other than the host's give GF_MISMATCH.
#define gf_call(caller, arguments, result) \
  gf_call_sized(caller, arguments, sizeof *(arguments), result, sizeof *(result))

// Returns without waiting for the handler, and drops its result. It waits only for earlier calls on the same port.
#define gf_post(caller, arguments) gf_post_sized(caller, arguments, sizeof *(arguments))

GF_CALL_INLINE gf_status gf_call_values(gf_handle handle, const void* arguments, gf_u32 argument_size, void* result,
                                        gf_u32 result_size, gf_u32 flags) {
  gf_status status = GF_OK;
  if (argument_size != handle.constants[GF_CALL_ARGUMENT_SIZE] ||
      (flags == 0 && result_size != handle.constants[GF_CALL_RESULT_SIZE])) {
    status = gf_live_fail(handle, GF_MISMATCH);
  } else {
    gf_port port = gf_port_find(handle, flags);
    gf_wait wait = gf_wait_begin(GF_WAIT_FOR_SERVICE);
    for (bool is_done = false; !is_done;) {
      is_done = gf_port_take(handle, &port, &wait, &status);
      if (!is_done || status != GF_OK) continue;
      status =
          gf_port_exchange(handle, &port, (const gf_u8*)arguments, argument_size, (gf_u8*)result, result_size, flags);
    }
  }
  if (status != GF_OK) {
    for (gf_u32 i = 0; i != result_size; ++i) ((gf_u8*)result)[i] = 0;
  }
  return status;
}

// The same with the sizes given, as for a function without arguments or without a result, where a size is 0.
GF_CALL_INLINE gf_status gf_call_sized(gf_caller caller, const void* arguments, gf_u32 argument_size, void* result,
                                       gf_u32 result_size) {
  return gf_call_values(caller.handle, arguments, argument_size, result, result_size, 0);
}

GF_CALL_INLINE gf_status gf_post_sized(gf_caller caller, const void* arguments, gf_u32 argument_size) {
  gf_u8 unused = 0;
  return gf_call_values(caller.handle, arguments, argument_size, &unused, 0, GF_CALL_POSTED);
}

GF_FUNCTION gf_status gf_call_strings(gf_handle handle, const GF_GLOBAL void* request, gf_u64 size,
                                      GF_GLOBAL void* reply, gf_u64 room, gf_u64* reply_size, gf_u32 flags) {
  *reply_size = 0;
  if (handle.constants[GF_CALL_ARGUMENT_SIZE] != GF_CALL_STRINGS) return gf_live_fail(handle, GF_MISMATCH);
  gf_port port = gf_port_find(handle, flags);
  gf_wait wait = gf_wait_begin(GF_WAIT_FOR_SERVICE);
  gf_status status = GF_OK;
  for (bool is_done = false; !is_done;) {
    is_done = gf_port_take(handle, &port, &wait, &status);
    if (!is_done || status != GF_OK) continue;
    status = gf_port_send(handle, &port, (const GF_GLOBAL gf_u8*)request, size, room, flags);
    if (status == GF_OK && flags != 0) gf_port_give_back(&port, flags);
    if (status == GF_OK && flags == 0)
      status = gf_port_receive(handle, &port, (GF_GLOBAL gf_u8*)reply, room, reply_size);
  }
  if (status != GF_OK && status != GF_TOO_LONG) *reply_size = 0;
  return status;
}

// For a function of byte strings. `reply_size` gets the reply's whole size. If that is more than `room`, the status is
// GF_TOO_LONG and `reply` holds the first `room` bytes. On OpenCL the strings are in global memory.
GF_FUNCTION gf_status gf_call_bytes(gf_caller caller, const GF_GLOBAL void* request, gf_u64 size, GF_GLOBAL void* reply,
                                    gf_u64 room, gf_u64* reply_size) {
  return gf_call_strings(caller.handle, request, size, reply, room, reply_size, 0);
}

GF_FUNCTION gf_status gf_post_bytes(gf_caller caller, const GF_GLOBAL void* request, gf_u64 size) {
  gf_u64 unused;
  return gf_call_strings(caller.handle, request, size, (GF_GLOBAL void*)caller.handle.device, 0, &unused,
                         GF_CALL_POSTED);
}

// NOLINTEND

#if !defined(GF_OPENCL)
namespace gpuferry {

template <class Result, class... Arguments>
GF_FUNCTION Reply<Result> Caller<Result(Arguments...)>::operator()(Arguments... arguments) const {
  const detail::PackedArguments<Arguments...> packed(arguments...);
  Reply<Result> reply;
  if constexpr (detail::kResultSize<Result> == 0) {
    reply.status = gf_call_sized(*this, packed.bytes, packed.kSize, &reply, 0);
  } else {
    reply.status = gf_call_sized(*this, packed.bytes, packed.kSize, &reply.value, sizeof(Result));
  }
  return reply;
}

template <class Result, class... Arguments>
GF_FUNCTION gf_status Caller<Result(Arguments...)>::post(Arguments... arguments) const {
  const detail::PackedArguments<Arguments...> packed(arguments...);
  return gf_post_sized(*this, packed.bytes, packed.kSize);
}

}  // namespace gpuferry
#endif

#endif
