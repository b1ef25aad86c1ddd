// What host functions, channels and feeds share on the device: statuses, and a wait that can always be ended.
//
//   gf_wait wait = gf_wait_begin(GF_WAIT_FOR_SERVICE);
//   while (!ready()) {
//     const gf_status status = gf_wait_step(handle, &wait);
//     if (status != GF_OK) return status;
//   }
#ifndef GPUFERRY_KERNEL_LIVE_H
#define GPUFERRY_KERNEL_LIVE_H

#include "gpuferry/kernel/atomics.h"
#include "gpuferry/kernel/live_layout.h"

// NOLINTBEGIN: this is also C.

// The host owes an answer, or room. If it makes no progress for the object's timeout, the wait ends.
#define GF_WAIT_FOR_SERVICE 1u
// The host owes nothing, as with a feed that is empty. Only an abort or a stopped heartbeat ends the wait.
#define GF_WAIT_FOR_INPUT 0u

// Without a clock, this many steps count as a tick. A step reads memory, which takes a GPU far longer than a CPU.
#if defined(GF_OPENCL) && defined(__x86_64__)
#define GF_STEPS_PER_TICK 8192u
#elif defined(GF_OPENCL) && defined(__aarch64__)
#define GF_STEPS_PER_TICK 65536u
#else
#define GF_STEPS_PER_TICK 256u
#endif

typedef struct gf_wait {
  gf_u32 kind;
  gf_u32 steps;
  gf_u32 tick;
} gf_wait;

GF_FUNCTION GF_GLOBAL gf_u32* gf_shared_word(gf_handle handle, gf_u32 offset) {
  return (GF_GLOBAL gf_u32*)(handle.shared + offset);
}

GF_FUNCTION GF_GLOBAL gf_u32* gf_device_word(gf_handle handle, gf_u32 offset) {
  return (GF_GLOBAL gf_u32*)(handle.device + offset);
}

// GF_OK, or why the object is out of service, as far as any thread has noticed. Reads device memory only.
GF_FUNCTION gf_status gf_live_status(gf_handle handle) {
  return gf_load_device32(gf_device_word(handle, GF_LIVE_VERDICT));
}

// Puts the object out of service for every thread, and tells the host. Returns the first such status.
GF_FUNCTION gf_status gf_live_fail(gf_handle handle, gf_status status) {
  const gf_status earlier = gf_compare_exchange32(gf_device_word(handle, GF_LIVE_VERDICT), GF_OK, status);
  if (earlier != GF_OK) return earlier;
  gf_store_shared32(gf_shared_word(handle, GF_LIVE_FAILURE), status);
  return status;
}

GF_FUNCTION gf_wait gf_wait_begin(gf_u32 kind) {
  gf_wait wait = {kind, 0, 0};
  return wait;
}

// Whether this thread has won the right to read the host's pulse. One thread a tick does, however many wait.
GF_FUNCTION bool gf_wait_wins_tick(gf_handle handle, gf_wait* wait) {
  GF_GLOBAL gf_u32* const word = gf_device_word(handle, GF_LIVE_TICK);
#if defined(GF_CUDA)
  (void)wait;
  const gf_u32 last = gf_load_device32(word);
  gf_u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  const gf_u32 now = (gf_u32)(nanoseconds / GF_LIVE_TICK_NANOSECONDS);
  return now != last && gf_compare_exchange32(word, last, now) == last;
#else
  if (wait->steps % GF_STEPS_PER_TICK != 0) return false;
  const gf_u32 last = gf_load_device32(word);
  const bool wins = last == wait->tick && gf_compare_exchange32(word, last, last + 1) == last;
  wait->tick = wins ? last + 1 : last;
  return wins;
#endif
}

// Counts the ticks for which the pulse has stood still. Time in which the kernel does not run is not counted.
GF_FUNCTION gf_status gf_live_take_pulse(gf_handle handle) {
  const gf_u32 pulse = gf_load_shared32(gf_shared_word(handle, GF_LIVE_PULSE));
  if (pulse % GF_LIVE_BEAT != GF_OK) return gf_live_fail(handle, pulse % GF_LIVE_BEAT);
  GF_GLOBAL gf_u32* const silence = gf_device_word(handle, GF_LIVE_SILENCE);
  if (gf_exchange32(gf_device_word(handle, GF_LIVE_LAST_PULSE), pulse) != pulse) {
    gf_store_device32(silence, 0);
  } else if (gf_fetch_add32(silence, 1) >= gf_load_device32(gf_device_word(handle, GF_LIVE_MOST_SILENCE))) {
    return gf_live_fail(handle, GF_TIMED_OUT);
  }
  return GF_OK;
}

// Passes a moment, longer as the wait goes on. Returns GF_OK, or why the wait must end. Lanes may get different
// answers, so let one lane ask for all that must stay together.
GF_FUNCTION gf_status gf_wait_step(gf_handle handle, gf_wait* wait) {
  // A prompt answer comes within these steps, so they do nothing that would delay it.
  if (++wait->steps < 8) return GF_OK;
  gf_pause(wait->steps < 1024 ? wait->steps * 16 : 16384);
  if (wait->steps % 4 != 0) return GF_OK;
  const gf_status status = gf_live_status(handle);
  if (status != GF_OK) return status;
  const bool wins = gf_wait_wins_tick(handle, wait);
  // Threads that only poll for cancellation can win every tick, so a long waiter also speaks up by itself.
  if (wait->kind == GF_WAIT_FOR_SERVICE && (wins || wait->steps % (64 * GF_STEPS_PER_TICK) == 0)) {
    gf_store_shared32(gf_shared_word(handle, GF_LIVE_WAITING), 1);
  }
  return wins ? gf_live_take_pulse(handle) : GF_OK;
}

// NOLINTEND

#endif
