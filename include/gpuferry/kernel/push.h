// What the pushes of channels and appenders have in common.
#ifndef GPUFERRY_KERNEL_PUSH_H
#define GPUFERRY_KERNEL_PUSH_H

#include "gpuferry/kernel/portable.h"

// NOLINTBEGIN: this is also C.

#ifdef GF_OPENCL

#define GF_OVERLOAD static inline __attribute__((overloadable))

typedef gf_u32 __attribute__((may_alias)) gf_any32;

#define gf_push_many(out, records, count) gf_push_sized(out, records, sizeof(*(records)), count)
#define gf_push(out, record) gf_push_many(out, record, 1)

#else

#define GF_OVERLOAD GF_FUNCTION

namespace gpuferry::detail {

// A record as it lies in a buffer, where its size decides its alignment. That allows the widest stores.
template <class T>
struct alignas(T) alignas(sizeof(T) % 16 == 0 ? 16 : sizeof(T) & (0 - sizeof(T))) Placed {
  T record;
};

}  // namespace gpuferry::detail

#endif

// NOLINTEND

#endif
