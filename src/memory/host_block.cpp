#include "memory/host_block.hpp"

#include <atomic>

#include "core/chores.hpp"
#include "core/process.hpp"

namespace gpuferry::detail {
namespace {

std::atomic<int> being_released{0};

}  // namespace

struct HostBlock::State {
  State(const HostSide& host_side, std::size_t bytes) : side(host_side), size(bytes) {}
  ~State() {
    if (is_registered) side.context->unpin(pages.data());
    if (from_driver.data != nullptr) side.context->free_pinned(from_driver);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  HostSide side;
  std::size_t size;
  PinnedBudget::Share share;
  Pages pages;
  bool is_registered = false;
  DriverPinned from_driver;
};

void HostBlock::Release::operator()(State* state) const noexcept {
  const bool is_pinned = state->is_registered || state->from_driver.data != nullptr;
  if (is_pinned && !process_is_usable()) return;
  // Unpinning waits for the user's running kernels.
  if (is_pinned && state->side.is_permanent) {
    ++being_released;
    try {
      post_chore([state] {
        delete state;
        --being_released;
        return true;
      });
      return;
    } catch (const std::exception&) {
      --being_released;
    }
  }
  delete state;
}

HostBlock::HostBlock(const HostSide& side, std::size_t size) : state_(new State(side, size)) {
  state_->pages = Pages(size, side.numa_node);
  state_->size = state_->pages.size();
}

HostBlock::HostBlock(const HostSide& side, std::size_t size, PinnedUse use) : state_(new State(side, size)) {
  if (!side.context->pins_in_place()) {
    state_->share = side.budget->take(use, size);
    state_->from_driver = side.context->allocate_pinned(size);
    return;
  }
  // Faulting huge pages in on many threads and then registering them is several times as fast as the driver's own way.
  state_->pages = Pages(size, side.numa_node);
  state_->size = state_->pages.size();
  state_->share = side.budget->take(use, state_->size);
  state_->pages.populate(*side.workers);
  side.context->pin(data(), state_->size);
  state_->is_registered = true;
}

void HostBlock::pin(PinnedUse use) {
  PinnedBudget::Share share = state_->side.budget->take(use, size());
  state_->side.context->pin(data(), size());
  state_->share = std::move(share);
  state_->is_registered = true;
}

std::byte* HostBlock::data() const noexcept {
  if (!state_) return nullptr;
  return state_->from_driver.data != nullptr ? state_->from_driver.data : state_->pages.data();
}

std::size_t HostBlock::size() const noexcept { return state_ ? state_->size : 0; }

bool HostBlock::is_pinned() const noexcept {
  return state_ && (state_->is_registered || state_->from_driver.data != nullptr);
}

void HostBlock::set_inherited(bool inherited) const noexcept { state_->pages.set_inherited(inherited); }

bool HostBlock::any_being_released() noexcept { return being_released > 0; }

}  // namespace gpuferry::detail
