#pragma once

#include <vector>

#include "backend/context.hpp"
#include "core/deadline.hpp"
#include "gpuferry/stream.hpp"

namespace gpuferry::detail {

/// The events that must pass before a transfer may read its source. They are polled from the host, so that a stalled
/// transfer holds no slot, stream or worker, and can always be cancelled.
class Gate {
 public:
  void add(const Event& event) {
    if (shared_.empty() || shared_.back() != event) shared_.push_back(event);
  }

  std::vector<DriverEvent>& recorded() noexcept { return recorded_; }

  /// One thread at a time. It releases no shared event, since that may run a deleter of the user's.
  bool is_open() {
    while (shared_passed_ < shared_.size() && shared_[shared_passed_].done()) ++shared_passed_;
    while (!recorded_.empty() && recorded_.back().done()) recorded_.pop_back();
    return shared_passed_ == shared_.size() && recorded_.empty();
  }

  void wait(Deadline deadline) {
    if (is_open()) return;
    for (Pacer pacer(deadline); !is_open();) pacer.idle();
  }

 private:
  std::vector<Event> shared_;
  std::size_t shared_passed_ = 0;
  std::vector<DriverEvent> recorded_;
};

}  // namespace gpuferry::detail
