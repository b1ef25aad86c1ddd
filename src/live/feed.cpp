#include "gpuferry/feed.hpp"

#include "core/fail.hpp"
#include "core/handler.hpp"
#include "core/process.hpp"
#include "live/feed_ring.hpp"
#include "live/live_state.hpp"

namespace gpuferry {
namespace detail {
namespace {

using namespace std::chrono_literals;

class FeedState final : public LiveState {
 public:
  FeedState(const Device& device, const FeedLayout& layout, const LiveOptions& options)
      : LiveState(device,
                  {.name = "Feed",
                   .kernel_type = "gf_reader",
                   .shared_bytes = layout.shared_bytes(),
                   .device_bytes = GF_FEED_DEVICE_BYTES,
                   .threads = 0,
                   .constants = layout.constants()},
                  options),
        patience_(options.timeout),
        record_bytes_(layout.record_bytes),
        ring_(layout, shared()) {}

  std::size_t try_push(std::span<const std::byte> records) {
    const std::size_t count = count_of(records);
    const std::scoped_lock lock(feed_mutex_);
    require_open(runs_ended_);
    return ring_.append(records.data(), count);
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
        const std::size_t added = ring_.append(records.data() + done * record_bytes_, count - done);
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
    ring_.close();
  }

  std::size_t pending() {
    const std::scoped_lock lock(feed_mutex_);
    return ring_.pending();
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
    if (ring_.is_closed() || run != runs_ended_) fail(ErrorCode::InvalidArgument, "the feed is closed");
  }

  void check_stall(Clock::duration stalled) {
    refuse_in_handler("wait for room in a feed");
    if (stalled > 1ms) static_cast<void>(kernels_have_ended());  // Throws if one has failed.
    if (patience_ && stalled > *patience_) {
      fail(ErrorCode::TimedOut, "the feed is full, and no kernel has taken a record for {} s", patience_->count());
    }
  }

  bool serve(std::size_t /*thread*/) override { return false; }
  void reset() override {}
  void on_finishing() override { end_stream(); }

  void on_stopped() override {
    const std::scoped_lock lock(feed_mutex_);
    ring_.reopen(!is_aborted());
    ++runs_ended_;
  }

  Timeout patience_;
  std::size_t record_bytes_;

  std::mutex feed_mutex_;
  FeedRing ring_;
  std::uint64_t runs_ended_ = 0;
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
    : LiveObject(detail::in_operation("Feed", device.name(), [&] {
        return std::make_shared<FeedState>(device, detail::FeedLayout::plan(type.size(), options.capacity),
                                           options.live);
      })) {}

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
