#include "live/heartbeat.hpp"

#include "core/process.hpp"
#include "live/live_state.hpp"

namespace gpuferry::detail {
namespace {

struct Heart {
  Heart() { on_exit(LiveState::abort_all); }

  void run() {
    std::unique_lock lock(mutex);
    while (!states.empty()) {
      const auto now = Clock::now();
      for (LiveState* state : states) state->beat(now);
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      lock.lock();
    }
    is_beating = false;
  }

  std::mutex mutex;
  std::vector<LiveState*> states;
  bool is_beating = false;
};

Heart& heart() {
  static auto* const instance = new Heart;
  return *instance;
}

}  // namespace

void start_heartbeat(LiveState& state) {
  const std::scoped_lock lock(heart().mutex);
  if (!heart().is_beating) start_thread("gpuferry-pulse", [] { heart().run(); }).detach();
  heart().is_beating = true;
  heart().states.push_back(&state);
}

void stop_heartbeat(LiveState& state) noexcept {
  const std::scoped_lock lock(heart().mutex);
  std::erase(heart().states, &state);
}

std::vector<std::shared_ptr<LiveState>> live_states() {
  std::vector<std::shared_ptr<LiveState>> found;
  const std::scoped_lock lock(heart().mutex);
  for (LiveState* state : heart().states) found.push_back(state->shared_from_this());
  return found;
}

}  // namespace gpuferry::detail
