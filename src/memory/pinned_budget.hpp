#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

namespace gpuferry::detail {

enum class PinnedUse : std::uint8_t { Ring, Result, User };

/// Counts pinned memory against a limit. Results may use half of it, and only rings may use the ring's share.
class PinnedBudget {
 public:
  /// Bytes taken from the budget, until it is destroyed.
  class Share {
   public:
    Share() = default;
    ~Share();
    Share(Share&& other) noexcept
        : budget_(std::exchange(other.budget_, nullptr)), use_(other.use_), size_(other.size_) {}
    Share& operator=(Share&& other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(use_, other.use_);
      std::swap(size_, other.size_);
      return *this;
    }

   private:
    friend class PinnedBudget;
    PinnedBudget* budget_ = nullptr;
    PinnedUse use_ = PinnedUse::User;
    std::size_t size_ = 0;
  };

  /// The process's budget: `GPUFERRY_PINNED_LIMIT`, else a quarter of its memory.
  static PinnedBudget& global();

  explicit PinnedBudget(std::size_t limit) noexcept : limit_(limit) {}

  /// Throws `OutOfMemory`, with the numbers.
  Share take(PinnedUse use, std::size_t size);

  [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
  [[nodiscard]] std::size_t ring_share() const noexcept;
  [[nodiscard]] std::size_t used() const;

 private:
  std::size_t& taken(PinnedUse use) { return taken_.at(static_cast<std::size_t>(use)); }

  std::size_t limit_;
  mutable std::mutex mutex_;
  std::array<std::size_t, 3> taken_{};
};

}  // namespace gpuferry::detail
