#include "core/worker_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <map>
#include <utility>

#include "core/machine.hpp"
#include "core/process.hpp"
#include "core/settings.hpp"

namespace gpuferry::detail {
namespace {

/// More threads than this fill no link faster, so more are used only on request.
constexpr std::size_t kUsualMostThreads = 16;

/// Longer than one slot's DMA, so that workers stay up through a transfer: waking them costs as much.
constexpr std::chrono::microseconds kSpinTime{250};

class Loop final : public Task {
 public:
  Loop(std::size_t count, const std::function<void(std::size_t)>& body) : count_(count), left_(count), body_(&body) {}

  Step step() noexcept override {
    const std::size_t index = next_.fetch_add(1, std::memory_order_relaxed);
    if (index >= count_) return Step::Done;
    try {
      if (!failed_) (*body_)(index);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    left_.fetch_sub(1, std::memory_order_release);
    return Step::Worked;
  }

  void join() {
    const auto start = Clock::now();
    while (left_.load(std::memory_order_acquire) != 0) spin(Clock::now() - start);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  std::size_t count_;
  std::atomic<std::size_t> next_{0};
  std::atomic<std::size_t> left_;
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  const std::function<void(std::size_t)>* body_;
};

void bind_to(const std::vector<int>& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  if (!cpus.empty()) sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace

WorkerPool& WorkerPool::of_node(int numa_node) {
  static std::mutex mutex;
  static auto* const pools = new std::map<std::vector<int>, WorkerPool>;
  const std::vector<int> cpus = usable_cpus(numa_node);
  std::size_t threads = std::min(cpus.size(), settings().threads.value_or(kUsualMostThreads));
  if (const auto quota = cgroup_limits().cpus) threads = std::min(threads, static_cast<std::size_t>(std::ceil(*quota)));

  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = pools->try_emplace(cpus, threads, cpus);
  WorkerPool& pool = entry->second;
  if (is_new) on_exit([&pool] { pool.stop(); });
  return pool;
}

WorkerPool::WorkerPool(std::size_t threads, std::vector<int> cpus)
    : threads_(std::max<std::size_t>(threads, 1)),
      max_workers_(std::max<std::size_t>(threads_ - 1, 1)),
      cpus_(std::move(cpus)) {
  workers_.reserve(max_workers_);
}

void WorkerPool::add(std::shared_ptr<Task> task, bool unattended) {
  const std::scoped_lock lock(mutex_);
  // A worker that is awake now cannot sleep without seeing the new version.
  if (unattended) wake_locked(1);
  tasks_.push_back(std::move(task));
  ++version_;
}

void WorkerPool::remove(const Task* task) noexcept {
  const std::scoped_lock lock(mutex_);
  if (std::erase_if(tasks_, [&](const auto& entry) { return entry.get() == task; }) > 0) ++version_;
}

void WorkerPool::wake(std::size_t count) noexcept {
  count = std::min(count, max_workers_);
  if (awake_.load(std::memory_order_relaxed) >= count) return;
  std::unique_lock lock(mutex_);
  const std::size_t sleepers = workers_.size() - awake_;
  const std::size_t called = std::min(sleepers, count - std::min<std::size_t>(count, awake_));
  calls_ += called;
  awake_ += called;
  try {
    wake_locked(count);
  } catch (const std::exception&) {  // The threads that exist do the work.
  }
  // Outside the lock, or each sleeper would wake only to wait for it.
  lock.unlock();
  if (called == sleepers) {
    called_.notify_all();
  } else {
    for (std::size_t i = 0; i < called; ++i) called_.notify_one();
  }
}

void WorkerPool::wake_locked(std::size_t count) {
  for (; awake_ < count && !stopping_; ++awake_) {
    if (awake_ < workers_.size()) {
      ++calls_;
      called_.notify_one();
    } else {
      workers_.push_back(start_thread("gpuferry", [this] { run(); }));
    }
  }
}

void WorkerPool::parallel_for(std::size_t count, const std::function<void(std::size_t)>& body) {
  if (count <= 1 || threads_ == 1) {
    for (std::size_t index = 0; index < count; ++index) body(index);
    return;
  }
  const auto loop = std::make_shared<Loop>(count, body);
  add(loop, false);
  wake(count - 1);
  while (loop->step() == Task::Step::Worked) {
  }
  remove(loop.get());
  loop->join();
}

void WorkerPool::run() {
  bind_to(cpus_);
  std::vector<std::shared_ptr<Task>> tasks;
  std::uint64_t version = 0;
  auto last_work = Clock::now();
  bool is_stale = true;
  while (!stopping_) {
    if (is_stale || version_ != version) {
      // Spinning for this lock beats sleeping on it: all workers want it at once, each for a moment.
      std::unique_lock lock(mutex_, std::try_to_lock);
      for (const auto start = Clock::now(); !lock; static_cast<void>(lock.try_lock())) spin(Clock::now() - start);
      tasks = tasks_;
      if (std::exchange(version, version_) != version_) last_work = Clock::now();
      is_stale = false;
    }
    bool worked = false;
    for (const auto& task : tasks) {
      const Task::Step step = task->step();
      worked = worked || step == Task::Step::Worked;
      if (step == Task::Step::Done && version_ == version) remove(task.get());
    }
    const auto now = Clock::now();
    if (worked) {
      last_work = now;
    } else if (now - last_work < kSpinTime) {
      spin(now - last_work);
    } else {
      tasks.clear();
      is_stale = true;
      if (rest(version, now - last_work)) last_work = Clock::now();
    }
  }
}

bool WorkerPool::rest(std::uint64_t version, Clock::duration idle) {
  std::unique_lock lock(mutex_);
  if (version_ != version) return true;
  --awake_;
  const auto is_called = [this] { return calls_ > 0 || stopping_; };
  if (tasks_.empty() || has_poller_) {
    called_.wait(lock, is_called);
  } else {
    has_poller_ = true;
    called_.wait_for(lock, poll_interval(idle), is_called);
    has_poller_ = false;
  }
  if (calls_ == 0) {
    ++awake_;
    return false;
  }
  --calls_;
  return true;
}

void WorkerPool::stop() noexcept {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  called_.notify_all();
  for (std::thread& worker : workers_) {
    if (worker.joinable() && worker.get_id() != std::this_thread::get_id()) worker.join();
  }
}

}  // namespace gpuferry::detail
