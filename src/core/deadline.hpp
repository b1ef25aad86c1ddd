#pragma once

#include <chrono>

#include "gpuferry/wait.hpp"

namespace gpuferry::detail {

using Clock = std::chrono::steady_clock;

/// When a call's waits must end.
class Deadline {
 public:
  /// Throws `InvalidArgument` for a negative or NaN timeout.
  explicit Deadline(Timeout timeout = {});

  [[nodiscard]] bool is_set() const noexcept { return end_ != Clock::time_point::max(); }

  /// Throws `TimedOut` if it has passed.
  void check(Clock::time_point now) const;

 private:
  Clock::time_point end_ = Clock::time_point::max();
  double seconds_ = 0;
};

/// Paces a loop that polls: it spins at first, then sleeps for longer and longer, and ends the wait by throwing when
/// the deadline passes or the thread's `InterruptScope` says so.
class Pacer {
 public:
  explicit Pacer(Deadline deadline) noexcept : deadline_(deadline) {}

  /// Call when there was nothing to do.
  void idle();

  /// Call after useful work. Never sleeps.
  void busy();

 private:
  void check(Clock::time_point now);

  Deadline deadline_;
  Clock::time_point last_work_ = Clock::now();
  Clock::time_point last_check_ = last_work_;
};

/// Passes a moment without sleeping, in a wait that has lasted for `waited`.
void spin(Clock::duration waited) noexcept;

/// How long to sleep between polls. It grows with the wait, so that the lateness stays a small share of it.
Clock::duration poll_interval(Clock::duration waited) noexcept;

}  // namespace gpuferry::detail
