#pragma once

#include <string_view>

#include "core/fail.hpp"

namespace gpuferry::detail {

/// Set on the threads that run a live object's handlers. A kernel waits for such a thread, so it must never wait for a
/// kernel, nor do what a driver might hold up until the kernels have ended.
inline thread_local bool is_handler_thread = false;

inline void refuse_in_handler(std::string_view what) {
  if (is_handler_thread) {
    fail(ErrorCode::Unsupported, "a handler cannot {}: that could wait for the kernel that waits for the handler",
         what);
  }
}

}  // namespace gpuferry::detail
