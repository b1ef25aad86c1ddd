#include "core/process.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <vector>

#include "core/fail.hpp"

namespace gpuferry::detail {
namespace {

enum class Life : std::uint8_t { Running, Forked, Exiting };

std::atomic<Life> life{Life::Running};
std::atomic<unsigned> forks{0};
std::atomic<int> running_calls{0};
std::atomic<int> running_compilers{0};
thread_local int own_compilers = 0;  ///< A compiler may itself call `exit`.
std::atomic<bool> main_is_exiting{false};

constexpr const char* kExiting = "the process is exiting";

bool is_main_thread() { return gettid() == getpid(); }

struct ExitActions {
  std::mutex mutex;
  std::vector<std::function<void()>> list;
};

ExitActions& exit_actions() {
  static auto* const actions = new ExitActions;
  return *actions;
}

void enter(std::atomic<int>& running) {
  ++running;
  if (life == Life::Running) return;
  --running;
  require_usable_process();
}

void wait_for(const std::atomic<int>& running, int left, int milliseconds) {
  for (; running > left && milliseconds > 0; --milliseconds) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void shut_down() {
  Life running = Life::Running;
  if (!life.compare_exchange_strong(running, Life::Exiting)) return;
  wait_for(running_compilers, own_compilers, 20'000);
  wait_for(running_calls, 0, 2000);
  std::unique_lock lock(exit_actions().mutex);
  const auto actions = std::move(exit_actions().list);
  lock.unlock();
  for (const auto& action : actions) action();
}

/// A compiler adds exit handlers while it runs, and they would run before ours. Only the destructors of the exiting
/// thread's own variables come sooner, and the main thread's run at no other time.
struct EarlyExit {
  ~EarlyExit() {
    main_is_exiting = true;
    if (running_compilers > 0) shut_down();
  }
};

[[gnu::constructor]] void watch_main_thread() {
  if (!is_main_thread()) return;
  thread_local const EarlyExit early;
}

}  // namespace

void watch_process() {
  [[maybe_unused]] static const int once = pthread_atfork([] { ++forks; }, nullptr, [] { life = Life::Forked; });
  static_cast<void>(std::atexit(shut_down));
}

bool process_is_usable() noexcept { return life.load(std::memory_order_acquire) == Life::Running; }

void require_usable_process() {
  if (process_is_usable()) return;
  if (life == Life::Exiting) fail(ErrorCode::DeviceUnavailable, kExiting);
  fail(ErrorCode::DeviceUnavailable,
       "this process was forked after gpuferry was first used, and drivers and threads do not survive a fork; "
       "start child processes with spawn");
}

bool process_is_forked() noexcept { return life == Life::Forked; }

RunningCall::RunningCall() { enter(running_calls); }

RunningCall::~RunningCall() { --running_calls; }

RunningCompiler::RunningCompiler() {
  enter(running_compilers);
  // Either `EarlyExit` has seen the count, or this sees its flag.
  if (main_is_exiting && !is_main_thread()) {
    --running_compilers;
    fail(ErrorCode::DeviceUnavailable, kExiting);
  }
  ++own_compilers;
}

RunningCompiler::~RunningCompiler() {
  watch_process();
  --own_compilers;
  --running_compilers;
}

unsigned fork_count() noexcept { return forks.load(std::memory_order_relaxed); }

void on_exit(std::function<void()> action) {
  watch_process();
  const std::scoped_lock lock(exit_actions().mutex);
  exit_actions().list.push_back(std::move(action));
}

std::thread start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its maker's mask. Faults stay unblocked, so that crash handlers still see them.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  std::thread thread;
  std::string refusal;
  try {
    thread = std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::exception& error) {
    refusal = error.what();
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!thread.joinable()) fail(ErrorCode::OutOfMemory, "cannot start a thread: {}", refusal);
  return thread;
}

}  // namespace gpuferry::detail
