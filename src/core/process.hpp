#pragma once

#include <functional>
#include <thread>

namespace gpuferry::detail {

/// Starts watching for fork and exit. Call it after each driver starts: exit handlers run in reverse order, so ours
/// then runs while that driver still works.
void watch_process();

/// False in a child forked after first use, and once the process is exiting. Then our threads are gone, our locks may
/// be held for ever, and the drivers must not be called, so destructors do nothing.
bool process_is_usable() noexcept;

/// Throws `DeviceUnavailable`, with the cause, unless `process_is_usable()`.
void require_usable_process();

/// True in a child forked after first use.
bool process_is_forked() noexcept;

/// Marks a call that has work under way on memory of its caller's. Exit gives such calls a moment to wind down, while
/// the workers and the drivers still run. Throws as `require_usable_process` does.
class RunningCall {
 public:
  RunningCall();
  ~RunningCall();
  RunningCall(const RunningCall&) = delete;
  RunningCall& operator=(const RunningCall&) = delete;
};

/// Marks a call into a compiler, which has exit handlers of its own and crashes if they run beside it. Exit waits for
/// such calls first, for up to 20 seconds. Throws as `require_usable_process` does, and on other threads as soon as the
/// main one has called `exit`.
class RunningCompiler {
 public:
  RunningCompiler();
  ~RunningCompiler();
  RunningCompiler(const RunningCompiler&) = delete;
  RunningCompiler& operator=(const RunningCompiler&) = delete;
};

/// How often this process has forked since first use.
unsigned fork_count() noexcept;

/// Runs `action` when the process exits, after `process_is_usable()` has turned false.
void on_exit(std::function<void()> action);

/// Starts a named thread that takes none of the program's signals. Throws `OutOfMemory` if the system refuses.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace gpuferry::detail
