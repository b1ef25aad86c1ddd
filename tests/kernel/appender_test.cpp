#include "gpuferry/appender.hpp"

#include <algorithm>

#include "support/kernel_test.hpp"

namespace gpuferry::test {
namespace {

GPUFERRY_KERNEL_SUITE(Appenders);

struct Item {
  std::uint32_t thread;
  std::uint32_t index;
  std::uint64_t square;
};

constexpr const char* kSource = R"(#include <gpuferry/kernel/atomics.h>
#ifdef NARROW
#undef GF_HAS_ATOMICS64
#endif
#include <gpuferry/kernel/appender.h>
typedef struct { gf_u32 thread, index; gf_u64 square; } Item;
GF_KERNEL void emit(GF_HANDLE(gf_appender, items), GF_HANDLE(gf_appender, words), gf_u32 size, gf_u64 flood) {
  const gf_u32 i = gf_thread_id();
  if (i >= size) return;
  Item all[6];
  for (gf_u32 k = 0; k < 6; ++k) all[k].thread = i, all[k].index = k, all[k].square = (gf_u64)i * i;
  if (flood != 0) {
    gf_push_many(items, all, flood);
  } else if (i % 2 == 0) {
    gf_push_many(items, all, i % 7);
  } else {
    for (gf_u32 k = 0; k < i % 7; ++k) gf_push(items, &all[k]);
  }
  if (i < 20) gf_push_bytes(words, "abcdefghijklmnopqrst", i);
})";

constexpr std::uint32_t kThreads = 7000;
constexpr std::int64_t kItems = 21000;

void expect_every_item_in_its_threads_order(const std::vector<Item>& items) {
  std::vector<std::uint32_t> seen(kThreads);
  for (const Item& item : items) {
    ASSERT_EQ(item.index, seen.at(item.thread)++);
    ASSERT_EQ(item.square, std::uint64_t{item.thread} * item.thread);
  }
  for (std::uint32_t i = 0; i < kThreads; ++i) ASSERT_EQ(seen[i], i % 7);
}

TEST_P(Appenders, ReportAnOverflowAndHoldEverythingOnceLargeEnough) {
  for (const char* flag : {"-DWIDE", "-DNARROW"}) {
    const Kernel emit(device(), kSource, "emit", {.flags = {flag}});
    const Appender<Item> items(device(), kItems - 1, {field("square", &Item::square)});
    const Appender<std::string_view> words(device(), 0);
    EXPECT_TRUE(items.records().empty());
    emit.launch(kThreads, items, words, kThreads, 0);
    EXPECT_TRUE(fails(ErrorCode::OutOfMemory, "capacity of 21000 records", [&] { return items.records(); }));
    EXPECT_TRUE(fails(ErrorCode::OutOfMemory, "capacity of 424 bytes", [&] { return words.strings(); }));

    items.clear(items.needed());
    words.clear(words.needed());
    emit.launch({.threads = kThreads, .stream = Stream(device())}, items, words, kThreads, 0);
    expect_every_item_in_its_threads_order(items.records());
    EXPECT_EQ(items.table().column("square").size(), kItems);
    std::vector<std::string> strings = words.strings();
    std::ranges::sort(strings);
    ASSERT_EQ(strings.size(), 20U);
    for (std::size_t i = 0; i < 20; ++i) EXPECT_EQ(strings[i], std::string("abcdefghijklmnopqrst", i));

    const Tensor kept = items.tensor();
    const auto before = values_of<std::byte>(kept);
    items.clear();
    emit.launch(5, items, words, 5, 0);
    emit.launch(5, items, words, 5, 0);
    EXPECT_EQ(items.records().size(), 20U);
    EXPECT_EQ(values_of<std::byte>(kept), before);

    emit.launch(100, items, words, 100, 3'000'000'000);
    EXPECT_EQ(items.needed(), 300'000'000'020);
  }
}

TEST_P(Appenders, RefuseAnotherTypeAndImpossibleSizes) {
  const Kernel emit(device(), kSource, "emit", {.flags = {"-DWIDE"}});
  const Appender<int> numbers(device(), 100);
  const Appender<std::string_view> words(device(), 1000);
  emit.launch(5, numbers, words, 5, 0);
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "4 bytes, and a kernel pushed records of 16",
                    [&] { return numbers.needed(); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "byte strings", [&] { return words.tensor(); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "-1", [&] { words.clear(-1); }));
  EXPECT_TRUE(fails(ErrorCode::OutOfMemory, "", [&] { words.clear(std::int64_t{1} << 50); }));
  EXPECT_EQ(words.strings().size(), 5U);
  EXPECT_TRUE(fails(ErrorCode::Unsupported, "no kernels", [] { return Appender<int>(Device::cpu(), 1); }));
}

}  // namespace
}  // namespace gpuferry::test
