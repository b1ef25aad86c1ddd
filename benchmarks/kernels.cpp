// What `Kernel` adds to a launch, and an appender beside the atomic addition that one would write by hand.

#include <stdexcept>

#include "gpuferry/appender.hpp"
#include "harness.hpp"

namespace bench {
namespace {

constexpr const char* kSource = R"(#include <gpuferry/kernel/appender.h>
struct alignas(16) Item { gf_u64 thread, index; };
GF_KERNEL void bump(gf_u64* count) { ++*count; }
GF_KERNEL void by_appender(gf_appender out) {
  for (Item item{gf_thread_id(), 0}; item.index < item.thread % 7; ++item.index) gf_push(out, &item);
}
GF_KERNEL void by_hand(Item* out, gf_u64* count) {
  for (Item item{gf_thread_id(), 0}; item.index < item.thread % 7; ++item.index) out[atomicAdd(count, 1)] = item;
})";

struct Item {
  std::uint64_t thread;
  std::uint64_t index;
};

}  // namespace

void kernels(const gpuferry::Device& gpu) {
  using gpuferry::Kernel;
  const gpuferry::Stream stream = gpuferry::default_stream(gpu);
  const auto make = [&](bool cache) { return Kernel(gpu, kSource, "bump", {.cache = cache}); };
  const Kernel bump = make(true);
  const auto making = race(3, {[&] { make(true); }, [&] { make(false); }});
  report({"a kernel from the disk cache", 0, making[0], "compiling it", making[1]});

  constexpr int kLaunches = 1000;
  const gpuferry::Tensor count = gpuferry::empty({1}, gpuferry::dtype_of<std::uint64_t>, gpu);
  const auto batch = [&](const auto& enqueue) {
    for (int i = 0; i < kLaunches; ++i) enqueue();
    stream.synchronize();
  };
  const auto queued = race(5, {[&] { batch([&] { bump.launch(1, count); }); },
                               [&] { batch([&] { check(cudaMemsetAsync(count.data(), 0, 8)); }); }});
  report({"one of 1,000 launches", 0, queued[0] / kLaunches, "cudaMemsetAsync", queued[1] / kLaunches});

  constexpr std::int64_t kThreads = std::int64_t{7} << 20;
  constexpr std::int64_t kItems = 3 * kThreads;
  const Kernel by_appender(gpu, kSource, "by_appender");
  const Kernel by_hand(gpu, kSource, "by_hand");
  const gpuferry::Appender<Item> appender(gpu, kItems);
  const gpuferry::Tensor items = gpuferry::empty({kItems, 2}, gpuferry::dtype_of<std::uint64_t>, gpu);
  const auto pushed = race(5, {[&] {
                                 appender.clear();
                                 by_appender.launch(kThreads, appender);
                                 static_cast<void>(appender.needed());
                               },
                               [&] {
                                 check(cudaMemsetAsync(count.data(), 0, 8));
                                 by_hand.launch(kThreads, items, count);
                                 gpuferry::to_host(count);
                               }});
  std::vector<std::uint8_t> seen(kThreads);
  const std::vector<Item> records = appender.records();
  for (const Item& item : records) {
    if (item.index != seen.at(item.thread)++) throw std::runtime_error("the appender repeated or reordered a record");
  }
  if (std::ssize(records) != kItems) throw std::runtime_error("the appender lost records");
  report({"appending 0 to 6 records a thread", kItems * sizeof(Item), pushed[0], "atomicAdd", pushed[1]});
}

}  // namespace bench
