#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

namespace gpuferry::detail {

/// Like `operator new` and `operator delete`, but a few middle-sized blocks, under 8 MiB in all, are kept for reuse.
void* take_block(std::size_t size);
void give_block(void* block, std::size_t size) noexcept;

/// The same, for arenas.
std::pmr::memory_resource* recycling_resource();

/// For the vectors that grow with the number of pieces. glibc returns such blocks to the kernel as soon as they are
/// freed, and faulting them in again would take longer than planning the transfer.
template <class T>
struct Recycler {
  using value_type = T;

  Recycler() = default;
  template <class U>
  explicit Recycler(const Recycler<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) { return static_cast<T*>(take_block(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept { give_block(block, count * sizeof(T)); }

  friend bool operator==(const Recycler&, const Recycler&) = default;
};

template <class T>
using RecycledVector = std::vector<T, Recycler<T>>;

}  // namespace gpuferry::detail
