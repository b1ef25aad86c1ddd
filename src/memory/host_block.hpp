#pragma once

#include <cstddef>
#include <memory>

#include "backend/context.hpp"
#include "core/pages.hpp"
#include "core/worker_pool.hpp"
#include "memory/pinned_budget.hpp"

namespace gpuferry::detail {

/// What it takes to make host memory for one device.
struct HostSide {
  Context* context;
  WorkerPool* workers;
  PinnedBudget* budget;
  int numa_node;
  /// The context lasts as long as the process, so unpinning can be put off.
  bool is_permanent;
};

/// Host memory, pinned or not.
class HostBlock {
 public:
  HostBlock() = default;

  /// Pageable, and not yet touched.
  HostBlock(const HostSide& side, std::size_t size);

  /// Pinned. Throws `OutOfMemory` if the budget is spent, and whatever the driver reports.
  HostBlock(const HostSide& side, std::size_t size, PinnedUse use);

  /// Pins a pageable block, where the back end can. Throws as above, and then leaves it as it was.
  void pin(PinnedUse use);

  [[nodiscard]] std::byte* data() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool is_pinned() const noexcept;

  /// See `Pages::set_inherited`.
  void set_inherited(bool inherited) const noexcept;

  /// Unpins the blocks that were dropped while their context was busy, if it is idle now. Returns whether none is left.
  /// Asking would break a graph capture, so only pinning and trimming do.
  static bool release_dropped() noexcept;

 private:
  struct State;
  struct Release {
    void operator()(State* state) const noexcept;
  };

  std::unique_ptr<State, Release> state_;
};

}  // namespace gpuferry::detail
