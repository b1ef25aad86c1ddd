#include "memory/host_block.hpp"

#include <atomic>

#include "core/detached.hpp"
#include "core/process.hpp"

namespace gpuferry::detail {
namespace {

std::atomic<int> being_released{0};

}  // namespace

/// Unpinning waits for all of the context's work, and holds up every other thread's CUDA calls meanwhile. So a dropped
/// block is detached until a call on one of the user's threads finds the context idle.
struct HostBlock::State final : Detachable {
  State(const HostSide& host_side, std::size_t bytes) : side(host_side), size(bytes) {}
  ~State() override {
    if (is_registered) side.context->unpin(pages.data());
    if (from_driver.data != nullptr) side.context->free_pinned(from_driver);
    if (is_dropped) --being_released;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  [[nodiscard]] bool has_ended() const noexcept override {
    if (side.context->is_live() || !busy.has_ended()) return false;
    try {
      busy = side.context->record_all();
    } catch (const std::exception&) {
      return true;
    }
    return ends_promptly({&busy, 1});
  }
  void cancel() noexcept override {}

  HostSide side;
  std::size_t size;
  PinnedBudget::Share share;
  Pages pages;
  bool is_registered = false;
  DriverPinned from_driver;
  bool is_dropped = false;
  mutable DriverEvent busy;
};

void HostBlock::Release::operator()(State* state) const noexcept {
  const bool is_pinned = state->is_registered || state->from_driver.data != nullptr;
  // An adopted context may be destroyed as soon as we let go of it, so its blocks cannot wait.
  if (is_pinned && (!process_is_usable() || state->side.is_permanent || state->side.context->is_live())) {
    state->is_dropped = true;
    ++being_released;
    detach(std::unique_ptr<Detachable>(state));
  } else {
    delete state;
  }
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
