#pragma once

#include <functional>

namespace gpuferry::detail {

/// Runs `chore` on a background thread, again and again at growing intervals, until it returns true.
///
/// This is for giving memory back, where a driver may wait for the user's kernels: neither a worker nor a destructor
/// may do that. The thread exists only while there are chores. A chore must not throw or hold user code.
void post_chore(std::function<bool()> chore);

}  // namespace gpuferry::detail
