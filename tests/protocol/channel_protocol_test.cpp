// The protocols of channels and feeds, with host threads in the place of a kernel's.

#include <deque>
#include <numeric>
#include <random>
#include <thread>

#include "../support/numbered.hpp"
#include "gpuferry/kernel/channel.h"
#include "live/channel_ring.hpp"
#include "live/feed_ring.hpp"

namespace gpuferry::test {
namespace {

constexpr std::uint32_t kThreads = 4;
constexpr std::uint32_t kEach = 2000;

/// A live object's two blocks, with a host whose heartbeat is never missed.
class Blocks {
 public:
  Blocks(std::size_t shared_bytes, std::size_t device_bytes, std::array<std::uint64_t, 4> constants)
      : shared_((GF_LIVE_HEADER_BYTES + shared_bytes) / 8 + 1),
        device_((GF_LIVE_HEADER_BYTES + device_bytes) / 8 + 1),
        handle_{reinterpret_cast<gf_u8*>(shared_.data()),
                reinterpret_cast<gf_u8*>(device_.data()),
                {constants[0], constants[1], constants[2], constants[3]}} {
    *gf_device_word(handle_, GF_LIVE_MOST_SILENCE) = 1U << 30;
  }

  [[nodiscard]] gf_handle handle() const { return handle_; }
  [[nodiscard]] std::byte* shared() { return reinterpret_cast<std::byte*>(shared_.data()) + GF_LIVE_HEADER_BYTES; }

 private:
  std::vector<gf_u64> shared_;
  std::vector<gf_u64> device_;
  gf_handle handle_;
};

void push_runs(gf_writer out, std::uint32_t thread) {
  std::mt19937 random(thread);
  for (std::uint32_t serial = 0; serial < kEach;) {
    std::vector<Numbered> run(std::min<std::size_t>(random() % 32 == 0 ? random() % 200 : 1, kEach - serial));
    for (Numbered& record : run) record = Numbered::of(thread, serial++);
    ASSERT_EQ(run.size() == 1 ? gf_push(out, run.data()) : gf_push_many(out, run.data(), run.size()), GF_OK);
  }
}

/// Reads every ring in turn, and looks at a batch only once `kept` later ones have come.
void run_channel(const detail::ChannelLayout& layout, std::size_t kept) {
  Blocks blocks(layout.rings * layout.shared_bytes(), layout.rings * (layout.device_bytes() + layout.stage_bytes()),
                layout.constants());
  std::vector<detail::ChannelRing> rings;
  rings.reserve(layout.rings);
  for (std::size_t ring = 0; ring < layout.rings; ++ring) {
    rings.emplace_back(layout, blocks.shared() + ring * layout.shared_bytes(), nullptr).reset();
  }
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back(push_runs, gf_writer{blocks.handle()}, thread);
  }
  Roll roll(kThreads);
  std::deque<std::pair<detail::ChannelRing::Units, std::size_t>> batches;
  for (std::size_t left = kThreads * kEach, turn = 0; left != 0; ++turn) {
    auto units = rings[turn % layout.rings].take();
    if (units.bytes.empty()) {
      std::this_thread::yield();
      continue;
    }
    left -= units.bytes.size() / sizeof(Numbered);
    batches.emplace_back(std::move(units), turn % layout.rings);
    for (; batches.size() > (left == 0 ? 0 : kept); batches.pop_front()) {
      const auto bytes = batches.front().first.bytes;
      roll.add({reinterpret_cast<const Numbered*>(bytes.data()), bytes.size() / sizeof(Numbered)},
               batches.front().second);
    }
  }
  EXPECT_TRUE(roll.has([](std::size_t /*thread*/) { return kEach; }));
}

TEST(ChannelProtocol, DeliversOnceAndInOrder) {
  for (const bool is_staged : {false, true}) {
    for (const auto& [capacity, rings, kept] : {std::array{400, 1, 0}, {2000, 1, 9}, {5000, 3, 0}, {1 << 20, 1, 3}}) {
      SCOPED_TRACE(testing::Message() << capacity << (is_staged ? " staged" : " direct"));
      run_channel(detail::ChannelLayout::plan(sizeof(Numbered), capacity, rings, is_staged), kept);
    }
  }
}

TEST(ChannelProtocol, PublishesALoneRecordAtOnce) {
  const auto layout = detail::ChannelLayout::plan(sizeof(int), 1024, 1, true);
  Blocks blocks(layout.shared_bytes(), layout.device_bytes() + layout.stage_bytes(), layout.constants());
  detail::ChannelRing ring(layout, blocks.shared(), nullptr);
  ring.reset();
  for (int number = 0; number < 1000; ++number) {
    ASSERT_EQ(gf_push(gf_writer{blocks.handle()}, &number), GF_OK);
    ASSERT_TRUE(std::ranges::equal(ring.take().bytes, std::as_bytes(std::span(&number, 1))));
  }
}

TEST(ChannelProtocol, StagesOnlyPagesOfWholeWords) {
  EXPECT_TRUE(detail::ChannelLayout::plan(3, 1 << 20, 1, true).is_staged);
  EXPECT_FALSE(detail::ChannelLayout::plan(3, 100, 1, true).is_staged);
  EXPECT_FALSE(detail::ChannelLayout::plan(2050, 1 << 20, 1, true).is_staged);
}

TEST(FeedProtocol, GivesEachRecordToOneThreadInOrder) {
  for (const std::size_t capacity : {8, 500, 1 << 20}) {
    const auto layout = detail::FeedLayout::plan(sizeof(int), capacity);
    Blocks blocks(layout.shared_bytes(), GF_FEED_DEVICE_BYTES, layout.constants());
    detail::FeedRing ring(layout, blocks.shared());
    std::array<std::vector<int>, kThreads> taken;
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread, in = gf_reader{blocks.handle()}] {
        int number = 0;
        for (gf_status status = GF_OK; status != GF_END; std::this_thread::yield()) {
          status = thread % 2 == 0 ? gf_pop(in, &number) : gf_try_pop(in, &number);
          if (status == GF_OK) taken[thread].push_back(number);
        }
      });
    }
    std::vector<int> sent(std::min<std::size_t>(capacity * 10, kEach));
    std::iota(sent.begin(), sent.end(), 0);
    for (std::size_t done = 0; done < sent.size(); std::this_thread::yield()) {
      done += ring.append(reinterpret_cast<std::byte*>(&sent[done]), std::min<std::size_t>(sent.size() - done, 50));
    }
    ring.close();
    threads.clear();
    std::vector<int> all;
    for (const auto& own : taken) {
      EXPECT_TRUE(std::ranges::is_sorted(own));
      all.insert(all.end(), own.begin(), own.end());
    }
    std::ranges::sort(all);
    EXPECT_TRUE(all == sent) << capacity;
    EXPECT_EQ(ring.pending(), 0);
  }
}

}  // namespace
}  // namespace gpuferry::test
