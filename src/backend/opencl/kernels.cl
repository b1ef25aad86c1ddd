// The same layout as GatherArguments in gather_arguments.hpp.
typedef struct {
  ulong first_word;
  ulong words;
  ulong word_size;
  ulong run_words;
  ulong rank;
  long sizes[32];
  long strides[32];
} GatherArguments;

kernel void gpuferry_gather(global const uchar* source, long source_offset, global uchar* target, long target_offset,
                            GatherArguments arguments) {
  for (ulong i = get_global_id(0); i < arguments.words; i += get_global_size(0)) {
    const ulong word = arguments.first_word + i;
    ulong position = word / arguments.run_words;
    long offset = source_offset + (long)((word - position * arguments.run_words) * arguments.word_size);
    for (ulong axis = 0; axis < arguments.rank; ++axis) {
      const ulong outer = position / (ulong)arguments.sizes[axis];
      offset += (long)(position - outer * (ulong)arguments.sizes[axis]) * arguments.strides[axis];
      position = outer;
    }
    global const uchar* from = source + offset;
    global uchar* to = target + target_offset + i * arguments.word_size;
    if (arguments.word_size == 16) {
      *(global uint4*)to = *(global const uint4*)from;
    } else if (arguments.word_size == 8) {
      *(global ulong*)to = *(global const ulong*)from;
    } else if (arguments.word_size == 4) {
      *(global uint*)to = *(global const uint*)from;
    } else if (arguments.word_size == 2) {
      *(global ushort*)to = *(global const ushort*)from;
    } else {
      *to = *from;
    }
  }
}
