// Taking records from a feed, in CUDA C++, OpenCL C or host threads.
//
//   GF_KERNEL void serve(GF_HANDLE(gf_reader, requests)) {
//     Request request;
//     while (gf_pop(requests, &request) == GF_OK) answer(request);
//   }
//
//   gf_status gf_pop(gf_reader in, T* record);      // Waits for a record.
//   gf_status gf_try_pop(gf_reader in, T* record);  // Gives GF_EMPTY instead of waiting.
//
// Each record goes to one thread, and a thread gets its records in the order of the feed. Once the host has closed the
// feed and every record is taken, the status is GF_END. On OpenCL, `record` points to a private variable.
#ifndef GPUFERRY_KERNEL_FEED_H
#define GPUFERRY_KERNEL_FEED_H

#include "gpuferry/kernel/live.h"

// NOLINTBEGIN: this is also C.

#ifndef GF_HAS_ATOMICS64
#error "feeds need the OpenCL extension cl_khr_int64_base_atomics"
#endif

// The handle's constants are the size of a record, the log of the number of slots, and the offset of the slots.
//
// Shared memory holds the supply (twice the records pushed, plus one once closed), a receipt for each slot, and the
// slots. A receipt is the low half of the position after the record that was last read from its slot.
#define GF_FEED_RECEIPTS 128u

// In device memory.
#define GF_FEED_SUPPLY 0u   // A copy.
#define GF_FEED_CLAIMED 8u  // The records spoken for, and for a moment the claims that have failed.
#define GF_FEED_ASKING 16u  // Set while a thread reads the host's supply.
#define GF_FEED_TAKEN 128u
#define GF_FEED_DEVICE_BYTES 256u

typedef struct gf_reader {
  gf_handle handle;
} gf_reader;

GF_FUNCTION GF_GLOBAL gf_u64* gf_feed_word(gf_handle handle, gf_u32 offset) {
  return (GF_GLOBAL gf_u64*)(handle.device + GF_LIVE_HEADER_BYTES + offset);
}

// A thread that never has to wait must learn of an abort too.
GF_FUNCTION gf_status gf_feed_host_status(gf_handle handle) {
  const gf_status status = gf_load_shared32(gf_shared_word(handle, GF_LIVE_PULSE)) % GF_LIVE_BEAT;
  return status == GF_OK ? GF_OK : gf_live_fail(handle, status);
}

// Brings the copy of the supply up to date, unless another thread is at it. So the copy only grows.
GF_FUNCTION void gf_feed_ask_host(gf_handle handle, bool watches_host) {
  GF_GLOBAL gf_u32* const asking = gf_device_word(handle, GF_LIVE_HEADER_BYTES + GF_FEED_ASKING);
  if (gf_load_device32(asking) != 0 || gf_exchange32(asking, 1) != 0) return;
  const gf_u64 supply = gf_load_shared_acquire64((GF_GLOBAL gf_u64*)(handle.shared + GF_LIVE_HEADER_BYTES));
  gf_store_device_release64(gf_feed_word(handle, GF_FEED_SUPPLY), supply);
  if (watches_host) gf_feed_host_status(handle);
  gf_store_device_release32(asking, 0);
}

// Reads the next record, to which the thread has a claim. A slot is used again, so the loads pass every cache.
GF_FUNCTION void gf_feed_take(gf_handle handle, gf_u8* record, gf_u32 size) {
  const gf_u64 position = gf_fetch_add64(gf_feed_word(handle, GF_FEED_TAKEN), 1);
  const gf_u64 slot = position & (((gf_u64)1 << handle.constants[1]) - 1);
  GF_GLOBAL gf_u8* const shared = handle.shared + GF_LIVE_HEADER_BYTES;
  const GF_GLOBAL gf_u8* const source = shared + handle.constants[2] + slot * size;
  const gf_u32 step = size % 8 == 0 ? 8 : size % 4 == 0 ? 4 : 1;
  for (gf_u32 at = 0; at < size; at += step) {
    const gf_u64 word = step == 8   ? gf_load_shared64((const GF_GLOBAL gf_u64*)(source + at))
                        : step == 4 ? gf_load_shared32((const GF_GLOBAL gf_u32*)(source + at))
                                    : GF_LOAD_RELAXED(gf_u8, source + at);
    for (gf_u32 k = 0; k < step; ++k) record[at + k] = (gf_u8)(word >> 8 * k);
  }
  // Only loads must come before the receipt, and a device fence waits for those.
  gf_store_device_release32((GF_GLOBAL gf_u32*)(shared + GF_FEED_RECEIPTS) + slot, (gf_u32)position + 1);
}

// A position is drawn only with a claim to a record that is there, so a thread that gives up leaves no gap.
GF_FUNCTION bool gf_feed_claim(gf_handle handle) {
  GF_GLOBAL gf_u64* const claimed = gf_feed_word(handle, GF_FEED_CLAIMED);
  if (gf_load_device64(claimed) >= gf_load_device64(gf_feed_word(handle, GF_FEED_SUPPLY)) / 2) return false;
  const gf_u64 supplied = gf_load_device_acquire64(gf_feed_word(handle, GF_FEED_SUPPLY)) / 2;
  if (gf_fetch_add64(claimed, 1) < supplied) return true;
  gf_fetch_add64(claimed, ~(gf_u64)0);
  return false;
}

GF_FUNCTION gf_status gf_pop_sized(gf_reader in, void* record, gf_u32 size, bool waits) {
  const gf_handle handle = in.handle;
  gf_status status = size == handle.constants[0] ? gf_live_status(handle) : gf_live_fail(handle, GF_MISMATCH);
  gf_wait wait = gf_wait_begin(GF_WAIT_FOR_INPUT);
  for (bool has_asked = false; status == GF_OK; has_asked = true) {
    if (gf_feed_claim(handle)) {
      gf_feed_take(handle, (gf_u8*)record, size);
      return gf_feed_host_status(handle);
    }
    const gf_u64 supply = gf_load_device64(gf_feed_word(handle, GF_FEED_SUPPLY));
    if (supply % 2 != 0 && gf_load_device64(gf_feed_word(handle, GF_FEED_TAKEN)) == supply / 2) return GF_END;
    if (has_asked && !waits) return GF_EMPTY;
    if (has_asked) status = gf_wait_step(handle, &wait);
    if (supply % 2 == 0) gf_feed_ask_host(handle, !waits);
  }
  return status;
}

#ifdef GF_OPENCL

#define gf_pop(in, record) gf_pop_sized(in, record, sizeof(*(record)), true)
#define gf_try_pop(in, record) gf_pop_sized(in, record, sizeof(*(record)), false)

#else

template <class T>
GF_FUNCTION gf_status gf_pop(gf_reader in, T* record) {
  return gf_pop_sized(in, record, sizeof(T), true);
}

template <class T>
GF_FUNCTION gf_status gf_try_pop(gf_reader in, T* record) {
  return gf_pop_sized(in, record, sizeof(T), false);
}

namespace gpuferry {

/// What `Feed<T>::reader()` gives to a kernel, which takes it by value.
template <class T>
struct Reader : gf_reader {
  GF_FUNCTION gf_status pop(T& record) const { return gf_pop(*this, &record); }
  GF_FUNCTION gf_status try_pop(T& record) const { return gf_try_pop(*this, &record); }
};

}  // namespace gpuferry

#endif

// NOLINTEND

#endif
