// Formatted messages from a kernel, through a `Log`. None is lost or cut: a full log makes the kernel wait.
//
//   GF_KERNEL void check(GF_ARRAY(const float, x), GF_HANDLE(gf_writer, out)) {
//     if (x[gf_thread_id()] < 0) gf_log(out, "x[{}] is {:.2f}", gf_thread_id(), x[gf_thread_id()]);
//   }
//
// The host formats, so the kernel sends only the values: numbers and string literals, on OpenCL at most 12. `gf_log`
// returns the status of a push.
#ifndef GPUFERRY_KERNEL_LOG_H
#define GPUFERRY_KERNEL_LOG_H

#include "gpuferry/kernel/channel.h"

// NOLINTBEGIN: this is also C.

// A message is one byte string of 8-byte words: the format and then each value, as a kind and its bits. For a text the
// bits are its size, and its words follow.
#define GF_LOG_TEXT 0u
#define GF_LOG_SIGNED 1u
#define GF_LOG_UNSIGNED 2u
#define GF_LOG_FLOAT 3u
#define GF_LOG_DOUBLE 4u

typedef struct gf_log_item {
  gf_u64 kind;
  gf_u64 bits;
  GF_CONSTANT char* text;
} gf_log_item;

#define GF_DEFINE_LOG_ITEM(type, kind, bits)           \
  GF_OVERLOAD gf_log_item gf_log_item_of(type value) { \
    const gf_log_item item = {kind, (gf_u64)bits, 0};  \
    return item;                                       \
  }
GF_DEFINE_LOG_ITEM(int, GF_LOG_SIGNED, value)
GF_DEFINE_LOG_ITEM(long, GF_LOG_SIGNED, value)
GF_DEFINE_LOG_ITEM(unsigned, GF_LOG_UNSIGNED, value)
GF_DEFINE_LOG_ITEM(unsigned long, GF_LOG_UNSIGNED, value)
#if defined(GF_OPENCL)
GF_DEFINE_LOG_ITEM(float, GF_LOG_FLOAT, as_uint(value))
#ifdef cl_khr_fp64
GF_DEFINE_LOG_ITEM(double, GF_LOG_DOUBLE, as_ulong(value))
#endif
#else
GF_DEFINE_LOG_ITEM(long long, GF_LOG_SIGNED, value)
GF_DEFINE_LOG_ITEM(unsigned long long, GF_LOG_UNSIGNED, value)
#if defined(GF_CUDA)
GF_DEFINE_LOG_ITEM(float, GF_LOG_FLOAT, __float_as_uint(value))
GF_DEFINE_LOG_ITEM(double, GF_LOG_DOUBLE, __double_as_longlong(value))
#else
GF_DEFINE_LOG_ITEM(float, GF_LOG_FLOAT, __builtin_bit_cast(gf_u32, value))
GF_DEFINE_LOG_ITEM(double, GF_LOG_DOUBLE, __builtin_bit_cast(gf_u64, value))
#endif
#endif

GF_OVERLOAD gf_log_item gf_log_item_of(GF_CONSTANT char* text) {
  gf_log_item item = {GF_LOG_TEXT, 0, text};
  while (text != 0 && text[item.bits] != 0) ++item.bits;
  return item;
}

GF_FUNCTION gf_u64 gf_log_words(const gf_log_item* item) {
  return item->kind == GF_LOG_TEXT ? 2 + (item->bits + 7) / 8 : 2;
}

GF_FUNCTION gf_u64 gf_log_word(const gf_log_item* items, gf_u64 index) {
  while (index >= gf_log_words(items)) index -= gf_log_words(items++);
  if (index < 2) return index == 0 ? items->kind : items->bits;
  gf_u64 word = 0;
  for (gf_u64 at = (index - 2) * 8; at < (index - 1) * 8 && at < items->bits; ++at) {
    word |= (gf_u64)(gf_u8)items->text[at] << at % 8 * 8;
  }
  return word;
}

// As `gf_push_bytes`, but the string is made as it is written, so no buffer limits its size.
GF_FUNCTION gf_status gf_log_items(gf_writer out, const gf_log_item* items, gf_u32 count) {
  gf_u64 words = 0;
  for (gf_u32 i = 0; i < count; ++i) words += gf_log_words(items + i);
  gf_push_state push = gf_push_begin(out.handle, 0, 1 + words);
  while (gf_push_next(out.handle, &push)) {
    for (gf_u32 i = 0; i < push.count; ++i) {
      ((GF_GLOBAL gf_u64*)push.target)[i] = push.first + i == 0 ? words * 8 : gf_log_word(items, push.first + i - 1);
    }
  }
  return push.status;
}

#ifdef GF_OPENCL

#define GF_LOG_1(value) gf_log_item_of(value)
#define GF_LOG_2(value, ...) GF_LOG_1(value), GF_LOG_1(__VA_ARGS__)
#define GF_LOG_3(value, ...) GF_LOG_1(value), GF_LOG_2(__VA_ARGS__)
#define GF_LOG_4(value, ...) GF_LOG_1(value), GF_LOG_3(__VA_ARGS__)
#define GF_LOG_5(value, ...) GF_LOG_1(value), GF_LOG_4(__VA_ARGS__)
#define GF_LOG_6(value, ...) GF_LOG_1(value), GF_LOG_5(__VA_ARGS__)
#define GF_LOG_7(value, ...) GF_LOG_1(value), GF_LOG_6(__VA_ARGS__)
#define GF_LOG_8(value, ...) GF_LOG_1(value), GF_LOG_7(__VA_ARGS__)
#define GF_LOG_9(value, ...) GF_LOG_1(value), GF_LOG_8(__VA_ARGS__)
#define GF_LOG_10(value, ...) GF_LOG_1(value), GF_LOG_9(__VA_ARGS__)
#define GF_LOG_11(value, ...) GF_LOG_1(value), GF_LOG_10(__VA_ARGS__)
#define GF_LOG_12(value, ...) GF_LOG_1(value), GF_LOG_11(__VA_ARGS__)
#define GF_LOG_13(value, ...) GF_LOG_1(value), GF_LOG_12(__VA_ARGS__)
#define GF_LOG_COUNT(a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) count
#define GF_LOG_PASTED(out, count, ...)                                 \
  ({                                                                   \
    const gf_log_item gf_items[count] = {GF_LOG_##count(__VA_ARGS__)}; \
    gf_log_items(out, gf_items, count);                                \
  })
#define GF_LOG_COUNTED(out, count, ...) GF_LOG_PASTED(out, count, __VA_ARGS__)
#define gf_log(out, ...) \
  GF_LOG_COUNTED(out, GF_LOG_COUNT(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__)

#else

template <class... Values>
GF_FUNCTION gf_status gf_log(gf_writer out, const char* format, Values... values) {
  const gf_log_item items[] = {gf_log_item_of(format), gf_log_item_of(values)...};
  return gf_log_items(out, items, 1 + sizeof...(values));
}

#endif

// NOLINTEND

#endif
