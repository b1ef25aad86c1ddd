#include "memory/pinned_budget.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/process.hpp"
#include "core/settings.hpp"

namespace gpuferry::detail {

PinnedBudget::Share::~Share() {
  if (budget_ == nullptr || !process_is_usable()) return;
  const std::scoped_lock lock(budget_->mutex_);
  budget_->taken(use_) -= size_;
}

PinnedBudget& PinnedBudget::global() {
  static auto* const budget = new PinnedBudget(settings().pinned_limit.value_or(usable_memory() / 4));
  return *budget;
}

PinnedBudget::Share PinnedBudget::take(PinnedUse use, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  const std::size_t rings = taken(PinnedUse::Ring);
  const std::size_t others = taken(PinnedUse::Result) + taken(PinnedUse::User);
  std::size_t room = limit_ - others - (use == PinnedUse::Ring ? rings : std::max(rings, ring_share()));
  if (use == PinnedUse::Result) room = std::min(room, limit_ / 2 - taken(use));
  if (size > room) {
    fail(ErrorCode::OutOfMemory, "the pinned budget of {} (GPUFERRY_PINNED_LIMIT) has {} left for this, not {}",
         format_bytes(limit_), format_bytes(room), format_bytes(size));
  }
  taken(use) += size;
  Share share;
  share.budget_ = this;
  share.use_ = use;
  share.size_ = size;
  return share;
}

std::size_t PinnedBudget::ring_share() const noexcept { return std::min(128 * kMiB, limit_ / 2); }

std::size_t PinnedBudget::used() const {
  const std::scoped_lock lock(mutex_);
  return std::accumulate(taken_.begin(), taken_.end(), std::size_t{0});
}

}  // namespace gpuferry::detail
