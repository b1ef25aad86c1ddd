#include "core/process.hpp"

#include <pthread.h>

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

struct ExitActions {
  std::mutex mutex;
  std::vector<std::function<void()>> list;
};

ExitActions& exit_actions() {
  static auto* const actions = new ExitActions;
  return *actions;
}

void shut_down() {
  Life running = Life::Running;
  if (!life.compare_exchange_strong(running, Life::Exiting)) return;
  for (int waited = 0; running_calls > 0 && waited < 2000; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  std::unique_lock lock(exit_actions().mutex);
  const auto actions = std::move(exit_actions().list);
  lock.unlock();
  for (const auto& action : actions) action();
}

}  // namespace

void watch_process() {
  [[maybe_unused]] static const int once = pthread_atfork([] { ++forks; }, nullptr, [] { life = Life::Forked; });
  static_cast<void>(std::atexit(shut_down));
}

bool process_is_usable() noexcept { return life.load(std::memory_order_acquire) == Life::Running; }

void require_usable_process() {
  if (process_is_usable()) return;
  if (life == Life::Exiting) fail(ErrorCode::DeviceUnavailable, "the process is exiting");
  fail(ErrorCode::DeviceUnavailable,
       "this process was forked after gpuferry was first used, and drivers and threads do not survive a fork; "
       "start child processes with spawn");
}

bool process_is_forked() noexcept { return life == Life::Forked; }

RunningCall::RunningCall() {
  ++running_calls;
  if (life == Life::Running) return;
  --running_calls;
  require_usable_process();
}

RunningCall::~RunningCall() { --running_calls; }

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
