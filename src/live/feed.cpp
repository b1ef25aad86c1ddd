#include "gpuferry/feed.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/handler.hpp"
#include "core/process.hpp"
#include "live/live_state.hpp"

namespace gpuferry {
namespace detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kReceiptBytes = sizeof(std::uint32_t);

LiveShape plan(std::size_t record_bytes, std::size_t capacity) {
  // A receipt has 32 bits, and must differ from the one before it.
  const std::size_t slots = std::bit_floor(std::min(capacity / (record_bytes + kReceiptBytes), kGiB));
  if (slots == 0) {
    fail(ErrorCode::InvalidArgument, "a capacity of {} bytes is too small: it must be {} or more", capacity,
         record_bytes + kReceiptBytes);
  }
  const std::size_t offset = GF_FEED_RECEIPTS + round_up(slots * kReceiptBytes, 128);
  return {.name = "Feed",
          .kernel_type = "gf_reader",
          .shared_bytes = offset + slots * record_bytes,
          .device_bytes = GF_FEED_DEVICE_BYTES,
          .threads = 0,
          .constants = {record_bytes, static_cast<std::uint64_t>(std::countr_zero(slots)), offset, 0}};
}

/// The pushing end of kernel/feed.h.
class FeedState final : public LiveState {
 public:
  FeedState(const Device& device, std::size_t record_bytes, const FeedOptions& options)
      : LiveState(device, plan(record_bytes, options.capacity), options.live),
        patience_(options.live.timeout),
        record_bytes_(record_bytes),
        slot_count_(std::size_t{1} << shape().constants[1]),
        slots_(shared() + shape().constants[2]) {}

  std::size_t try_push(std::span<const std::byte> records) {
    const std::size_t count = count_of(records);
    const std::scoped_lock lock(feed_mutex_);
    require_open(runs_ended_);
    return append(records.data(), count);
  }

  void push(std::span<const std::byte> records, Deadline deadline) {
    const std::size_t count = count_of(records);
    std::size_t done = 0;
    try {
      std::unique_lock lock(feed_mutex_);
      const std::uint64_t run = runs_ended_;
      Pacer pacer(deadline);
      for (auto last_room = Clock::now(); true; lock.lock()) {
        require_open(run);
        const std::size_t added = append(records.data() + done * record_bytes_, count - done);
        done += added;
        if (done == count) return;
        lock.unlock();
        if (added != 0) {
          last_room = Clock::now();
          pacer.busy();
        } else {
          check_stall(Clock::now() - last_room);
          pacer.idle();
        }
      }
    } catch (const Error& error) {
      fail(error.code(), "{}; {} of {} records went in", error.what(), done, count);
    }
  }

  void end_stream() {
    const std::scoped_lock lock(feed_mutex_);
    has_end_ = true;
    publish();
  }

  std::size_t pending() {
    const std::scoped_lock lock(feed_mutex_);
    reclaim();
    return pushed_ - taken_;
  }

 private:
  [[nodiscard]] std::size_t count_of(std::span<const std::byte> records) const {
    if (records.size() % record_bytes_ != 0) {
      fail(ErrorCode::InvalidArgument, "{} bytes are not a whole number of records of {}", records.size(),
           record_bytes_);
    }
    return records.size() / record_bytes_;
  }

  /// A push that waited through a `finish` must not go on into the next run.
  void require_open(std::uint64_t run) const {
    if (is_live() && is_aborted()) fail(ErrorCode::Cancelled, "the feed was aborted, and `finish` tells why");
    if (has_end_ || run != runs_ended_) fail(ErrorCode::InvalidArgument, "the feed is closed");
  }

  void check_stall(Clock::duration stalled) {
    refuse_in_handler("wait for room in a feed");
    if (stalled > 1ms) static_cast<void>(kernels_have_ended());  // Throws if one has failed.
    if (patience_ && stalled > *patience_) {
      fail(ErrorCode::TimedOut, "the feed is full, and no kernel has taken a record for {} s", patience_->count());
    }
  }

  [[nodiscard]] std::atomic_ref<std::uint32_t> receipt(std::uint64_t position) const noexcept {
    return std::atomic_ref(reinterpret_cast<std::uint32_t*>(shared() + GF_FEED_RECEIPTS)[position & (slot_count_ - 1)]);
  }

  void reclaim() noexcept {
    while (taken_ != pushed_ &&
           receipt(taken_).load(std::memory_order_acquire) == static_cast<std::uint32_t>(taken_ + 1)) {
      ++taken_;
    }
  }

  std::size_t append(const std::byte* records, std::size_t count) noexcept {
    if (slot_count_ - (pushed_ - taken_) < count) reclaim();
    count = std::min(count, slot_count_ - (pushed_ - taken_));
    if (count == 0) return 0;
    const std::size_t slot = pushed_ & (slot_count_ - 1);
    const std::size_t before_wrap = std::min(count, slot_count_ - slot);
    std::memcpy(slots_ + slot * record_bytes_, records, before_wrap * record_bytes_);
    std::memcpy(slots_, records + before_wrap * record_bytes_, (count - before_wrap) * record_bytes_);
    pushed_ += count;
    publish();
    return count;
  }

  void publish() const noexcept {
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(shared()))
        .store(pushed_ * 2 + (has_end_ ? 1 : 0), std::memory_order_release);
  }

  bool serve(std::size_t /*thread*/) override { return false; }
  void reset() override {}
  void on_finishing() override { end_stream(); }

  // Each run counts from 0, so the records that are left move to the front.
  void on_stopped() override {
    const std::scoped_lock lock(feed_mutex_);
    reclaim();
    const std::size_t left = is_aborted() ? 0 : pushed_ - taken_;
    if (left != 0) {
      std::rotate(slots_, slots_ + (taken_ & (slot_count_ - 1)) * record_bytes_, slots_ + slot_count_ * record_bytes_);
    }
    std::memset(shared() + GF_FEED_RECEIPTS, 0, std::min(pushed_, slot_count_) * kReceiptBytes);
    pushed_ = left;
    taken_ = 0;
    has_end_ = false;
    ++runs_ended_;
    publish();
  }

  Timeout patience_;
  std::size_t record_bytes_;
  std::size_t slot_count_;
  std::byte* slots_;

  std::mutex feed_mutex_;
  std::uint64_t pushed_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t runs_ended_ = 0;
  bool has_end_ = false;
};

template <class Body>
auto with_state(const RawFeed& feed, const char* operation, const Body& body) {
  return in_operation(operation, feed.device().name(), [&] {
    require_usable_process();
    return body(static_cast<FeedState&>(feed.state()));
  });
}

}  // namespace
}  // namespace detail

using detail::FeedState;
using detail::with_state;

RawFeed::RawFeed(const Device& device, const RecordType& type, const FeedOptions& options)
    : LiveObject(detail::in_operation("Feed", device.name(),
                                      [&] { return std::make_shared<FeedState>(device, type.size(), options); })) {}

void RawFeed::push_raw(std::span<const std::byte> records, Timeout timeout) const {
  with_state(*this, "push", [&](FeedState& feed) { feed.push(records, detail::Deadline(timeout)); });
}

std::size_t RawFeed::try_push_raw(std::span<const std::byte> records) const {
  return with_state(*this, "try_push", [&](FeedState& feed) { return feed.try_push(records); });
}

void RawFeed::close() const {
  with_state(*this, "close", [](FeedState& feed) { feed.end_stream(); });
}

std::size_t RawFeed::pending() const {
  return with_state(*this, "pending", [](FeedState& feed) { return feed.pending(); });
}

}  // namespace gpuferry
