// What a kernel holds of a `HostFunction`. call.h has the calls.
#ifndef GPUFERRY_KERNEL_CALLER_H
#define GPUFERRY_KERNEL_CALLER_H

#include "gpuferry/kernel/live_layout.h"
#include "gpuferry/kernel/portable.h"

// NOLINTBEGIN: this is also C, and NVRTC has no standard library.

typedef struct gf_caller {
  gf_handle handle;
} gf_caller;

#if !defined(GF_OPENCL)
#if defined(GF_CUDA)
#define GF_ANYWHERE __host__ __device__
#else
#define GF_ANYWHERE
#endif

namespace gpuferry {
namespace detail {

template <class Result>
inline constexpr gf_u32 kResultSize = sizeof(Result);
template <>
inline constexpr gf_u32 kResultSize<void> = 0;

/// Where argument `index` lies in a C struct with these members. One past the last gives the size of that struct.
template <class... Arguments>
GF_ANYWHERE constexpr gf_u32 argument_offset(gf_u32 index) {
  gf_u32 widest = 1;
  ((widest = alignof(Arguments) > widest ? alignof(Arguments) : widest), ...);
  const gf_u32 sizes[] = {sizeof(Arguments)..., 0};
  const gf_u32 alignments[] = {alignof(Arguments)..., widest};
  gf_u32 offset = 0;
  for (gf_u32 i = 0; i != index; ++i) {
    offset = (offset + sizes[i] + alignments[i + 1] - 1) / alignments[i + 1] * alignments[i + 1];
  }
  return offset;
}

template <class... Arguments>
struct PackedArguments {
  static constexpr gf_u32 kSize = argument_offset<Arguments...>(sizeof...(Arguments));

  GF_FUNCTION explicit PackedArguments(const Arguments&... arguments) {
    [[maybe_unused]] gf_u32 index = 0;
    (put(argument_offset<Arguments...>(index++), arguments), ...);
  }

  template <class Argument>
  GF_FUNCTION void put(gf_u32 offset, const Argument& argument) {
    for (gf_u32 i = 0; i < sizeof argument; ++i) bytes[offset + i] = reinterpret_cast<const gf_u8*>(&argument)[i];
  }

  gf_u8 bytes[kSize + 1] = {};
};

}  // namespace detail

/// A call's status, and its value, whose bytes are zero unless the status is GF_OK.
template <class Result>
struct Reply {
  gf_status status;
  Result value;

  GF_FUNCTION explicit operator bool() const { return status == GF_OK; }
};

template <>
struct Reply<void> {
  gf_status status;

  GF_FUNCTION explicit operator bool() const { return status == GF_OK; }
};

template <class Signature>
struct Caller;

/// A `gf_caller` with types, for CUDA C++: `if (const auto reply = rate(key)) sum += reply.value;`.
template <class Result, class... Arguments>
struct Caller<Result(Arguments...)> : gf_caller {
  GF_FUNCTION Reply<Result> operator()(Arguments... arguments) const;

  /// See `gf_post`.
  GF_FUNCTION gf_status post(Arguments... arguments) const;
};

}  // namespace gpuferry
#endif

// NOLINTEND

#endif
