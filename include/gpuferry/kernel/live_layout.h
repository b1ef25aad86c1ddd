// The statuses of live objects, and the headers at the start of their two blocks of memory.
#ifndef GPUFERRY_KERNEL_LIVE_LAYOUT_H
#define GPUFERRY_KERNEL_LIVE_LAYOUT_H

// NOLINTBEGIN: this is also C.

typedef unsigned int gf_status;

#define GF_OK 0u
#define GF_FAILED 1u      // The handler threw. `finish` rethrows it.
#define GF_ABORTED 2u     // The host gave up: `abort`, Ctrl-C, a destructor or the end of the process.
#define GF_TIMED_OUT 3u   // The host made no progress in time, or its heartbeat stopped.
#define GF_NOT_SERVED 4u  // The handle dates from before `finish`.
#define GF_MISMATCH 5u    // The kernel's types are not those of the host's object.
#define GF_TOO_LONG 6u    // A byte string did not fit.
#define GF_END 7u         // A feed has ended.
#define GF_EMPTY 8u       // A feed has no record just now.

// An object's own data follows a header of this size in each block. Below are the offsets of its 32-bit words.
#define GF_LIVE_HEADER_BYTES 256u

// In shared memory. The host's word and the device's are on separate cache lines.
#define GF_LIVE_PULSE 0u      // A multiple of GF_LIVE_BEAT that grows while the host lives, plus a status.
#define GF_LIVE_WAITING 128u  // Set while threads wait for service; the host clears it at each beat.
#define GF_LIVE_FAILURE 132u  // The device's verdict.
#define GF_LIVE_BEAT 256u

// In device memory.
#define GF_LIVE_VERDICT 0u       // Once it is not GF_OK, every operation fails with it.
#define GF_LIVE_MOST_SILENCE 4u  // In ticks; set by the host.
#define GF_LIVE_TICK 128u
#define GF_LIVE_LAST_PULSE 132u
#define GF_LIVE_SILENCE 136u
#define GF_LIVE_TICK_NANOSECONDS 131072u

// NOLINTEND

#endif
