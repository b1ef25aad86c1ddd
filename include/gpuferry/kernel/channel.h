// Pushing to a channel, from CUDA C++, OpenCL C or host threads.
//
//   GF_KERNEL void find(GF_ARRAY(const float, x), GF_HANDLE(gf_writer, out)) {
//     const gf_u64 i = gf_thread_id();
//     if (x[i] > 0) gf_push(out, &i);
//   }
//
//   gf_status gf_push(gf_writer out, const T* record);
//   gf_status gf_push_many(gf_writer out, const T* records, gf_u64 count);  // They stay together. `count` may be 0.
//   gf_status gf_push_bytes(gf_writer out, const void* bytes, gf_u64 size);  // One string, of any size.
//
// Any thread may push, at any time. A push waits while the channel is full. It returns GF_OK, or why the channel is out
// of service; then the kernel should end, and `finish` throws the cause.
#ifndef GPUFERRY_KERNEL_CHANNEL_H
#define GPUFERRY_KERNEL_CHANNEL_H

#include "gpuferry/kernel/channel_ring.h"
#include "gpuferry/kernel/push.h"

// NOLINTBEGIN: this is also C.

typedef struct gf_writer {
  gf_handle handle;
} gf_writer;

// Devices are little-endian, and the source may have any alignment.
#define GF_DEFINE_PUSH_BYTES(space)                                                                        \
  GF_OVERLOAD gf_status gf_push_bytes(gf_writer out, space const void* bytes, gf_u64 size) {               \
    gf_push_state push = gf_push_begin(out.handle, 0, 1 + (size + GF_CHANNEL_WORD - 1) / GF_CHANNEL_WORD); \
    while (gf_push_next(out.handle, &push)) {                                                              \
      for (gf_u32 i = 0; i < push.count; ++i) {                                                            \
        const gf_u64 end = (push.first + i) * GF_CHANNEL_WORD;                                             \
        gf_u64 word = end == 0 ? size : 0;                                                                 \
        for (gf_u32 k = 0; end != 0 && k < GF_CHANNEL_WORD && end - GF_CHANNEL_WORD + k < size; ++k) {     \
          word |= (gf_u64)((space const gf_u8*)bytes)[end - GF_CHANNEL_WORD + k] << 8 * k;                 \
        }                                                                                                  \
        ((GF_GLOBAL gf_u64*)push.target)[i] = word;                                                        \
      }                                                                                                    \
    }                                                                                                      \
    return push.status;                                                                                    \
  }

#ifdef GF_OPENCL

// OpenCL C 1.2 has no pointer to any address space, so each gets its own functions.
#define GF_DEFINE_PUSHES(space)                                                                              \
  GF_DEFINE_PUSH_BYTES(space)                                                                                \
  GF_OVERLOAD gf_status gf_push_sized(gf_writer out, space const void* records, gf_u32 size, gf_u64 count) { \
    gf_push_state push = gf_push_begin(out.handle, size, count);                                             \
    while (gf_push_next(out.handle, &push)) {                                                                \
      if (push.count == 0) continue;                                                                         \
      space const gf_u8* const source = (space const gf_u8*)records + push.first * size;                     \
      if (((size_t)records | size) % 4 == 0) {                                                               \
        for (gf_u32 i = 0; i < push.count * size / 4; ++i) {                                                 \
          ((__global gf_any32*)push.target)[i] = ((space const gf_any32*)source)[i];                         \
        }                                                                                                    \
      } else {                                                                                               \
        for (gf_u32 i = 0; i < push.count * size; ++i) push.target[i] = source[i];                           \
      }                                                                                                      \
    }                                                                                                        \
    return push.status;                                                                                      \
  }
GF_DEFINE_PUSHES(__private)
GF_DEFINE_PUSHES(__global)
GF_DEFINE_PUSHES(__local)
GF_DEFINE_PUSHES(__constant)

#else

GF_DEFINE_PUSH_BYTES()

template <class T>
GF_FUNCTION gf_status gf_push_many(gf_writer out, const T* records, gf_u64 count) {
  using Placed = gpuferry::detail::Placed<T>;
  gf_push_state push = gf_push_begin(out.handle, sizeof(T), count);
  while (gf_push_next(out.handle, &push)) {
    for (gf_u32 i = 0; i < push.count; ++i) ((Placed*)push.target)[i] = Placed{records[push.first + i]};
  }
  return push.status;
}

// Not by way of `gf_push_many`, whose indexing would move the record out of registers.
template <class T>
GF_FUNCTION gf_status gf_push(gf_writer out, const T* record) {
  using Placed = gpuferry::detail::Placed<T>;
  gf_push_state push = gf_push_begin(out.handle, sizeof(T), 1);
  while (gf_push_next(out.handle, &push)) {
    if (push.count != 0) *(Placed*)push.target = Placed{*record};
  }
  return push.status;
}

namespace gpuferry {

/// What `Channel<T>::writer()` gives to a kernel, which takes it by value.
template <class T>
struct Writer : gf_writer {
  GF_FUNCTION gf_status push(const T& record) const { return gf_push(*this, &record); }
  GF_FUNCTION gf_status push(const T* records, gf_u64 count) const { return gf_push_many(*this, records, count); }
};

/// The same for a channel of byte strings.
struct StringWriter : gf_writer {
  GF_FUNCTION gf_status push(const void* bytes, gf_u64 size) const { return gf_push_bytes(*this, bytes, size); }
};

}  // namespace gpuferry

#endif

// NOLINTEND

#endif
