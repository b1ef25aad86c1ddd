#pragma once

#include <cstddef>
#include <utility>

#include "core/arithmetic.hpp"

namespace gpuferry::detail {

class WorkerPool;

inline constexpr std::size_t kHugePage = 2 * kMiB;

/// Anonymous memory straight from the kernel, in huge pages where it can: they fault and pin far faster.
class Pages {
 public:
  Pages() = default;

  /// Prefers `numa_node` unless that is -1. Throws `OutOfMemory`.
  Pages(std::size_t size, int numa_node);
  ~Pages();
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Pages& operator=(Pages&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }

  /// What a request for `size` bytes occupies.
  static std::size_t rounded(std::size_t size);

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Faults every page in, on many threads. Overwrites the contents.
  void populate(WorkerPool& workers) const;

  /// Whether a forked child gets these pages. The kernel copies pinned pages at once on a fork, so it pays to say no.
  void set_inherited(bool inherited) const noexcept;

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace gpuferry::detail
