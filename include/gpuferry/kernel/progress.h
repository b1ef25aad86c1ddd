// Telling the host how far a kernel has come, and learning that the host wants it to stop.
//
//   GF_KERNEL void work(gf_u64 rounds, GF_HANDLE(gf_progress, progress)) {
//     for (gf_u64 i = 0; i < rounds && !gf_cancelled(progress); ++i) {
//       step();
//       gf_progress_add(progress, 1);
//     }
//   }
//
// Neither call waits. Threads may get different answers from `gf_cancelled`, so a block that uses barriers lets one
// thread ask for all.
#ifndef GPUFERRY_KERNEL_PROGRESS_H
#define GPUFERRY_KERNEL_PROGRESS_H

#include "gpuferry/kernel/live.h"

// NOLINTBEGIN: this is also C.

#ifndef GF_HAS_ATOMICS64
#error "progress needs the OpenCL extension cl_khr_int64_base_atomics"
#endif

// The count follows the header in device memory. Whoever takes it past a multiple of 2^constants[0] copies it to the
// same place in shared memory.
typedef struct gf_progress {
  gf_handle handle;
} gf_progress;

GF_FUNCTION void gf_progress_add(gf_progress progress, gf_u64 amount) {
  const gf_handle handle = progress.handle;
  // The lanes that add the same amount together share one addition.
  const gf_u32 lanes = gf_lanes_with((gf_u64)handle.device);
  const gf_u64 first = (gf_u64)gf_lanes_first(lanes, (gf_u32)amount);
  const gf_u32 alike = gf_lanes_where(lanes, amount == first);
  if (amount == first) amount = gf_lanes_rank(alike) == 0 ? amount * gf_lanes_count(alike) : 0;
  if (amount == 0) return;
  const gf_u64 before = gf_fetch_add64((GF_GLOBAL gf_u64*)(handle.device + GF_LIVE_HEADER_BYTES), amount);
  if (before >> handle.constants[0] == (before + amount) >> handle.constants[0]) return;
  gf_store_shared64((GF_GLOBAL gf_u64*)(handle.shared + GF_LIVE_HEADER_BYTES), before + amount);
}

GF_FUNCTION bool gf_handle_is_cancelled(gf_handle handle) {
  if (handle.constants[3] == GF_NEVER_LIVE) return false;
  if (gf_live_status(handle) != GF_OK) return true;
#ifdef GF_CUDA
  // One thread a tick reads across the link for all the others.
  gf_wait wait = gf_wait_begin(GF_WAIT_FOR_INPUT);
  return gf_wait_wins_tick(handle, &wait) && gf_live_take_pulse(handle) != GF_OK;
#else
  const gf_status status = gf_load_shared32(gf_shared_word(handle, GF_LIVE_PULSE)) % GF_LIVE_BEAT;
  return status != GF_OK && gf_live_fail(handle, status) != GF_OK;
#endif
}

// Whether the host has given up on a progress counter, host function, channel or feed: by `abort`, Ctrl-C, a timeout,
// an error in a callback, or its own end. For an appender it is false.
#define gf_cancelled(object) gf_handle_is_cancelled((object).handle)

// NOLINTEND

#endif
