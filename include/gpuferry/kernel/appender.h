// Pushing to an appender, from CUDA C++ or OpenCL C. The calls are those of a channel:
//
//   gf_status gf_push(gf_appender out, const T* record);
//   gf_status gf_push_many(gf_appender out, const T* records, gf_u64 count);  // They stay together.
//   gf_status gf_push_bytes(gf_appender out, const void* bytes, gf_u64 size);
//
// A push never waits. One that does not fit is counted and still returns GF_OK, so that the kernel goes on and the host
// learns the capacity needed. The only other status is GF_MISMATCH.
#ifndef GPUFERRY_KERNEL_APPENDER_H
#define GPUFERRY_KERNEL_APPENDER_H

#include "gpuferry/kernel/atomics.h"
#include "gpuferry/kernel/live_layout.h"
#include "gpuferry/kernel/push.h"

// NOLINTBEGIN: this is also C.

// `shared` is a `gf_appender_tally` in device memory, and `device` the records. The constants are the capacity in units
// and the size of a record, or 0 for strings. A string is a word of 8 bytes with its size, then its bytes, in words.
typedef struct gf_appender {
  gf_handle handle;
} gf_appender;

typedef struct gf_appender_tally {
  gf_u64 units;
  gf_status status;
  gf_u32 pushed_bytes;  // With GF_MISMATCH, the size of the kernel's record, or 0.
} gf_appender_tally;

// Returns the earlier count; or, with 32-bit atomics, any count that is too large once it has passed 2^32.
GF_FUNCTION gf_u64 gf_appender_count(gf_handle handle, gf_u64 units) {
  GF_GLOBAL gf_appender_tally* const tally = (GF_GLOBAL gf_appender_tally*)handle.shared;
#ifdef GF_HAS_ATOMICS64
  return gf_fetch_add64(&tally->units, units);
#else
  GF_GLOBAL gf_u32* const halves = (GF_GLOBAL gf_u32*)&tally->units;
  if (handle.constants[0] >> 32 != 0) tally->status = GF_TOO_LONG;
  const gf_u32 low = gf_fetch_add32(halves, units);
  const gf_u32 carry = (gf_u32)((low + units) >> 32);
  if (carry != 0) gf_fetch_add32(halves + 1, carry);
  return (gf_u64)gf_load_device32(halves + 1) << 32 | low;
#endif
}

// Where this thread writes its `units`; null if they do not fit. The lanes that are here together share one addition.
GF_FUNCTION GF_GLOBAL gf_u8* gf_appender_reserve(gf_handle handle, gf_u32 record_bytes, gf_u64 units) {
  if (record_bytes != handle.constants[1]) {
    ((GF_GLOBAL gf_appender_tally*)handle.shared)->pushed_bytes = record_bytes;
    ((GF_GLOBAL gf_appender_tally*)handle.shared)->status = GF_MISMATCH;
    return 0;
  }
  const gf_u32 lanes = gf_lanes_with((gf_u64)handle.shared);
  gf_u64 before = 0, total = 0;
  // A prefix sum by bits, which works for any set of lanes.
  for (gf_u64 rest = units, weight = 1; gf_lanes_where(lanes, rest != 0); rest /= 2, weight *= 2) {
    const gf_u32 having = gf_lanes_where(lanes, rest % 2 != 0);
    before += gf_lanes_rank(having) * weight;
    total += gf_lanes_count(having) * weight;
  }
  const gf_u64 base = total != 0 && gf_lanes_rank(lanes) == 0 ? gf_appender_count(handle, total) : 0;
  const gf_u64 first =
      before + ((gf_u64)gf_lanes_first(lanes, (gf_u32)(base >> 32)) << 32 | gf_lanes_first(lanes, (gf_u32)base));
  return first + units > handle.constants[0] ? 0 : handle.device + first * (record_bytes != 0 ? record_bytes : 8);
}

#define GF_DEFINE_APPEND_BYTES(space)                                                          \
  GF_OVERLOAD gf_status gf_push_bytes(gf_appender out, space const void* bytes, gf_u64 size) { \
    GF_GLOBAL gf_u8* const target = gf_appender_reserve(out.handle, 0, 1 + (size + 7) / 8);    \
    if (target == 0) return out.handle.constants[1] == 0 ? GF_OK : GF_MISMATCH;                \
    *(GF_GLOBAL gf_u64*)target = size;                                                         \
    for (gf_u64 i = 0; i < size; ++i) target[8 + i] = ((space const gf_u8*)bytes)[i];          \
    return GF_OK;                                                                              \
  }

#ifdef GF_OPENCL

#define GF_DEFINE_APPENDS(space)                                                                               \
  GF_DEFINE_APPEND_BYTES(space)                                                                                \
  GF_OVERLOAD gf_status gf_push_sized(gf_appender out, space const void* records, gf_u32 size, gf_u64 count) { \
    __global gf_u8* const target = gf_appender_reserve(out.handle, size, count);                               \
    if (target == 0) return out.handle.constants[1] == size ? GF_OK : GF_MISMATCH;                             \
    if (((size_t)records | size) % 4 == 0) {                                                                   \
      for (gf_u64 i = 0; i < count * size / 4; ++i) {                                                          \
        ((__global gf_any32*)target)[i] = ((space const gf_any32*)records)[i];                                 \
      }                                                                                                        \
    } else {                                                                                                   \
      for (gf_u64 i = 0; i < count * size; ++i) target[i] = ((space const gf_u8*)records)[i];                  \
    }                                                                                                          \
    return GF_OK;                                                                                              \
  }
GF_DEFINE_APPENDS(__private)
GF_DEFINE_APPENDS(__global)
GF_DEFINE_APPENDS(__local)
GF_DEFINE_APPENDS(__constant)

#else

GF_DEFINE_APPEND_BYTES()

template <class T>
GF_FUNCTION gf_status gf_push_many(gf_appender out, const T* records, gf_u64 count) {
  using Placed = gpuferry::detail::Placed<T>;
  Placed* const target = (Placed*)gf_appender_reserve(out.handle, sizeof(T), count);
  if (target == nullptr) return out.handle.constants[1] == sizeof(T) ? GF_OK : GF_MISMATCH;
  for (gf_u64 i = 0; i < count; ++i) target[i] = Placed{records[i]};
  return GF_OK;
}

template <class T>
GF_FUNCTION gf_status gf_push(gf_appender out, const T* record) {
  return gf_push_many(out, record, 1);
}

namespace gpuferry {

/// What `Appender<T>::writer` gives to a kernel, which takes it by value.
template <class T>
struct AppenderWriter : gf_appender {
  GF_FUNCTION gf_status push(const T& record) const { return gf_push(*this, &record); }
  GF_FUNCTION gf_status push(const T* records, gf_u64 count) const { return gf_push_many(*this, records, count); }
};

/// The same for an appender of byte strings.
struct StringAppenderWriter : gf_appender {
  GF_FUNCTION gf_status push(const void* bytes, gf_u64 size) const { return gf_push_bytes(*this, bytes, size); }
};

}  // namespace gpuferry

#endif

// NOLINTEND

#endif
