#include "core/chores.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "core/deadline.hpp"
#include "core/process.hpp"

namespace gpuferry::detail {
namespace {

class Chores {
 public:
  Chores() {
    // Leave the driver before it shuts down, unless it holds us behind a kernel that may never end.
    on_exit([this] {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::seconds(1), [this] { return !is_running_; });
    });
  }

  void post(std::function<bool()> chore) {
    const std::scoped_lock lock(mutex_);
    if (!is_running_) start_thread("gpuferry-chores", [this] { run(); }).detach();
    is_running_ = true;
    posted_.push_back(std::move(chore));
  }

 private:
  void run() {
    std::vector<std::function<bool()>> chores;
    const auto start = Clock::now();
    std::unique_lock lock(mutex_);
    while (process_is_usable() && (!posted_.empty() || !chores.empty())) {
      std::ranges::move(posted_, std::back_inserter(chores));
      posted_.clear();
      lock.unlock();
      std::erase_if(chores, [](const auto& chore) { return !process_is_usable() || chore(); });
      if (!chores.empty()) std::this_thread::sleep_for(10 * poll_interval(Clock::now() - start));
      lock.lock();
    }
    is_running_ = false;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::function<bool()>> posted_;
  bool is_running_ = false;
};

}  // namespace

void post_chore(std::function<bool()> chore) {
  static auto* const chores = new Chores;
  chores->post(std::move(chore));
}

}  // namespace gpuferry::detail
