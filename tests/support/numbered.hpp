#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

namespace gpuferry::test {

/// A thread's `serial`th record. Its size divides no page.
struct Numbered {
  std::uint32_t thread;
  std::uint32_t serial;
  std::uint32_t check;

  static Numbered of(std::uint32_t thread, std::uint32_t serial) { return {thread, serial, thread * 977 ^ serial}; }
};

/// Sees whether each thread's records come whole, once, in order and to one reader.
class Roll {
 public:
  explicit Roll(std::size_t threads) : counts_(threads), readers_(threads) {}

  void add(std::span<const Numbered> records, std::size_t reader = 0) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [thread, serial, check] : records) {
      if (counts_.at(thread) == 0) readers_[thread] = reader;
      if (serial != counts_[thread]++ || check != Numbered::of(thread, serial).check || readers_[thread] != reader) {
        ++faults_;
      }
    }
  }

  /// Whether thread `i` gave `count_of(i)` records. Then starts afresh.
  template <class CountOf>
  testing::AssertionResult has(const CountOf& count_of) {
    if (faults_ != 0) return testing::AssertionFailure() << faults_ << " records are damaged or out of place";
    for (std::size_t thread = 0; thread < counts_.size(); ++thread) {
      if (counts_[thread] != count_of(thread)) {
        return testing::AssertionFailure() << "thread " << thread << " gave " << counts_[thread];
      }
      counts_[thread] = 0;
    }
    return testing::AssertionSuccess();
  }

 private:
  std::mutex mutex_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> readers_;
  std::size_t faults_ = 0;
};

}  // namespace gpuferry::test
