#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/deadline.hpp"

namespace gpuferry::detail {

/// Work that many threads advance at once, in short steps that never block.
class Task {
 public:
  enum class Step : std::uint8_t { Worked, Idle, Done };

  Task() = default;
  virtual ~Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  virtual Step step() noexcept = 0;
};

/// Standing threads that give each task one step in turn. They start when first woken, and sleep when no task is
/// left. While tasks only wait for a device, one worker polls them.
class WorkerPool {
 public:
  /// The pool of a NUMA node (-1 for any), sized by the affinity mask, the cgroup quota and `GPUFERRY_THREADS`.
  static WorkerPool& of_node(int numa_node);

  /// `threads` counts the caller, who works too while it waits. There is always at least one worker.
  explicit WorkerPool(std::size_t threads, std::vector<int> cpus = {});
  ~WorkerPool() { stop(); }
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  [[nodiscard]] std::size_t threads() const noexcept { return threads_; }

  /// Workers that are awake join in. With `unattended`, one is sure to see the task through, or else this throws.
  void add(std::shared_ptr<Task> task, bool unattended);

  /// Workers drop a task once it says `Done`; whoever else sees that first calls this.
  void remove(const Task* task) noexcept;

  /// Has at least `count` workers awake, as far as they exist or can be started.
  void wake(std::size_t count) noexcept;

  /// Runs `body(0)` to `body(count - 1)` on the workers and this thread, and rethrows the first exception.
  void parallel_for(std::size_t count, const std::function<void(std::size_t)>& body);

 private:
  void wake_locked(std::size_t count);
  void run();
  /// Sleeps. Returns whether there is news, as opposed to a poll being due.
  bool rest(std::uint64_t version, Clock::duration idle);
  void stop() noexcept;

  std::size_t threads_;
  std::size_t max_workers_;
  std::vector<int> cpus_;
  std::atomic<std::size_t> awake_{0};      ///< Written under the mutex. A worker counts from the moment it is called.
  std::atomic<std::uint64_t> version_{0};  ///< Of `tasks_`. Written under the mutex.
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;
  std::condition_variable called_;
  std::vector<std::shared_ptr<Task>> tasks_;
  std::vector<std::thread> workers_;
  std::size_t calls_ = 0;  ///< Wake-ups that no sleeper has answered yet.
  bool has_poller_ = false;
};

}  // namespace gpuferry::detail
