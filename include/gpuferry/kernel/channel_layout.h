// Where a channel keeps what, for both of its ends.
//
// A channel has a ring for each reader. A ring carries an endless sequence of units: records, or the 8-byte words of
// byte strings. Units are published a page at a time, or less, and room is granted a segment at a time. The host says
// which of the ring's buffers holds each segment, so it can leave out a buffer that a batch still refers to.
#ifndef GPUFERRY_KERNEL_CHANNEL_LAYOUT_H
#define GPUFERRY_KERNEL_CHANNEL_LAYOUT_H

// NOLINTBEGIN: this is also C.

#define GF_CHANNEL_BUFFERS 8u
#define GF_CHANNEL_WORD 8u  // A string is a word with its length, then its bytes, padded to whole words.

// A ring in shared memory: the grant, a mark for each page, then the buffers.
//
// The grant's high half counts the segments granted, and its low half holds the buffers of the last eight, in four
// bits each. A mark is the position up to which its page has been published.
#define GF_CHANNEL_SHARED_HEAD 128u
#define GF_CHANNEL_MARK_BYTES 64u

// A ring in device memory: the units reserved, a copy of the grant, and a state for each page. Any staging buffers come
// after the last ring.
#define GF_CHANNEL_RESERVED 0u
#define GF_CHANNEL_GRANT 128u
#define GF_CHANNEL_DEVICE_HEAD 256u
#define GF_CHANNEL_PAGE_STATE_BYTES 32u

// The handle's constants: 0 and 1 hold the fields below, 2 and 3 a ring's bytes in shared and in device memory.
#define GF_CHANNEL_UNIT(constants) ((unsigned)(constants)[0])
#define GF_CHANNEL_BUFFER_BYTES(constants) ((unsigned)((constants)[0] >> 32))
#define GF_CHANNEL_PAGE_SHIFT(constants) ((unsigned)(constants)[1] & 255u)
#define GF_CHANNEL_SEGMENT_SHIFT(constants) ((unsigned)(constants)[1] >> 8 & 255u)
#define GF_CHANNEL_RINGS(constants) ((unsigned)((constants)[1] >> 32))
#define GF_CHANNEL_HAS_STRINGS 0x10000u
#define GF_CHANNEL_IS_STAGED 0x20000u

// NOLINTEND

#endif
