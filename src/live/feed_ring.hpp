#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "gpuferry/kernel/feed.h"

namespace gpuferry::detail {

/// The sizes of a feed: see kernel/feed.h.
struct FeedLayout {
  static constexpr std::size_t kReceiptBytes = sizeof(std::uint32_t);

  /// The largest that `capacity` allows. Throws `InvalidArgument` if none fits.
  static FeedLayout plan(std::size_t record_bytes, std::size_t capacity) {
    // A receipt has 32 bits, and must differ from the one before it.
    const std::size_t slots = std::bit_floor(std::min(capacity / (record_bytes + kReceiptBytes), kGiB));
    if (slots == 0) {
      fail(ErrorCode::InvalidArgument, "a capacity of {} bytes is too small: it must be {} or more", capacity,
           record_bytes + kReceiptBytes);
    }
    return {record_bytes, slots};
  }

  [[nodiscard]] std::size_t slots_offset() const { return GF_FEED_RECEIPTS + round_up(slots * kReceiptBytes, 128); }
  [[nodiscard]] std::size_t shared_bytes() const { return slots_offset() + slots * record_bytes; }
  [[nodiscard]] std::array<std::uint64_t, 4> constants() const {
    return {record_bytes, static_cast<std::uint64_t>(std::countr_zero(slots)), slots_offset(), 0};
  }

  std::size_t record_bytes;
  std::size_t slots;
};

/// The pushing end of a feed's protocol, for one thread at a time. `shared` starts as zeros.
class FeedRing {
 public:
  FeedRing(const FeedLayout& layout, std::byte* shared) noexcept : layout_(layout), shared_(shared) {}

  /// Copies in as many as there is room for, and returns how many that was.
  std::size_t append(const std::byte* records, std::size_t count) noexcept {
    if (layout_.slots - (pushed_ - taken_) < count) count = std::min(count, layout_.slots - pending());
    if (count == 0) return 0;
    const std::size_t before_wrap = std::min(count, layout_.slots - index(pushed_)) * layout_.record_bytes;
    std::memcpy(slot(index(pushed_)), records, before_wrap);
    std::memcpy(slot(0), records + before_wrap, count * layout_.record_bytes - before_wrap);
    pushed_ += count;
    publish();
    return count;
  }

  void close() noexcept {
    is_closed_ = true;
    publish();
  }

  [[nodiscard]] bool is_closed() const noexcept { return is_closed_; }

  /// The records from the first without a receipt on.
  std::size_t pending() noexcept {
    auto* const receipts = reinterpret_cast<std::uint32_t*>(shared_ + GF_FEED_RECEIPTS);
    while (taken_ != pushed_ && std::atomic_ref(receipts[index(taken_)]).load(std::memory_order_acquire) ==
                                    static_cast<std::uint32_t>(taken_ + 1)) {
      ++taken_;
    }
    return pushed_ - taken_;
  }

  /// Opens it for a run that counts from 0, with the pending records at the front or without. No kernel may be running.
  void reopen(bool keeps_pending) noexcept {
    const std::size_t left = keeps_pending ? pending() : 0;
    if (left != 0) std::rotate(slot(0), slot(index(taken_)), slot(layout_.slots));
    std::memset(shared_ + GF_FEED_RECEIPTS, 0, std::min(pushed_, layout_.slots) * FeedLayout::kReceiptBytes);
    pushed_ = left;
    taken_ = 0;
    is_closed_ = false;
    publish();
  }

 private:
  [[nodiscard]] std::size_t index(std::uint64_t position) const noexcept { return position & (layout_.slots - 1); }

  [[nodiscard]] std::byte* slot(std::size_t index) const noexcept {
    return shared_ + layout_.slots_offset() + index * layout_.record_bytes;
  }

  void publish() const noexcept {
    std::atomic_ref(*reinterpret_cast<std::uint64_t*>(shared_))
        .store(pushed_ * 2 + (is_closed_ ? 1 : 0), std::memory_order_release);
  }

  FeedLayout layout_;
  std::byte* shared_;
  std::uint64_t pushed_ = 0;
  std::uint64_t taken_ = 0;
  bool is_closed_ = false;
};

}  // namespace gpuferry::detail
