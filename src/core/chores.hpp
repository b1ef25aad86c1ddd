#pragma once

#include <functional>

namespace gpuferry::detail {

/// Runs `chore` on a background thread, again and again at growing intervals, until it returns true.
///
/// This is for giving memory back once streams are done with it, where a driver may block as no worker may.
/// The thread exists only while there are chores. A chore must not throw or hold user code.
void post_chore(std::function<bool()> chore);

}  // namespace gpuferry::detail
