#include "core/deadline.hpp"

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "core/fail.hpp"

namespace gpuferry {
namespace {

using namespace std::chrono_literals;

thread_local InterruptScope::Check interrupt_check = nullptr;

}  // namespace

InterruptScope::InterruptScope(Check check) noexcept : outer_(std::exchange(interrupt_check, check)) {}
InterruptScope::~InterruptScope() { interrupt_check = outer_; }

namespace detail {

Deadline::Deadline(Timeout timeout) {
  if (!timeout) return;
  seconds_ = timeout->count();
  if (std::isnan(seconds_) || seconds_ < 0) {
    fail(ErrorCode::InvalidArgument, "the timeout must be zero or more seconds, not {}", seconds_);
  }
  constexpr double kForever = 1e9;  // Longer times would overflow the clock.
  if (seconds_ < kForever) end_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(*timeout);
}

void Deadline::check(Clock::time_point now) const {
  if (now >= end_) fail(ErrorCode::TimedOut, "timed out after {} s", seconds_);
}

void Pacer::idle() {
  const auto now = Clock::now();
  check(now);
  const auto waited = now - last_work_;
  if (waited < 2ms) {
    spin(waited);
  } else {
    std::this_thread::sleep_for(poll_interval(waited));
  }
}

void Pacer::busy() {
  last_work_ = Clock::now();
  check(last_work_);
}

void Pacer::check(Clock::time_point now) {
  deadline_.check(now);
  if (interrupt_check != nullptr && now - last_check_ >= 50ms) {
    last_check_ = now;
    interrupt_check();
  }
}

void spin(Clock::duration waited) noexcept {
  // What we wait for may need this core: a preempted worker, or a driver's thread.
  if (waited > 20us) {
    std::this_thread::yield();
    return;
  }
  for (int i = 0; i < 4; ++i) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
}

Clock::duration poll_interval(Clock::duration waited) noexcept {
  return std::clamp<Clock::duration>(waited / 128, 10us, 1ms);
}

}  // namespace detail
}  // namespace gpuferry
