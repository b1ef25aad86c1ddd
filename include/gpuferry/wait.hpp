#pragma once

#include <chrono>
#include <optional>

#include "gpuferry/export.h"

namespace gpuferry {

/// How long a call may wait before it throws `ErrorCode::TimedOut`. Empty means without limit.
using Timeout = std::optional<std::chrono::duration<double>>;

/// Lets a program end gpuferry's waits on this thread, as Python does for Ctrl-C.
///
/// While the scope lives, each wait on this thread calls `check` about every 50 ms, holding no lock. An exception
/// from `check` ends the wait and reaches the caller unchanged.
class GPUFERRY_API InterruptScope {
 public:
  using Check = void (*)();

  explicit InterruptScope(Check check) noexcept;
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  Check outer_;
};

}  // namespace gpuferry
