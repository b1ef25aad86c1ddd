#include "core/recycled.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <new>

#include "core/arithmetic.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::size_t kSmallest = 32 * kKiB;
constexpr std::size_t kClasses = 6;

/// Free blocks of one power of two. No lock is held, so a fork cannot leave one locked.
using Shelf = std::array<std::atomic<void*>, 4>;

/// Null for a size that is not kept.
Shelf* shelf_for(std::size_t size) noexcept {
  static constinit std::array<Shelf, kClasses> shelves{};
  const auto index = static_cast<std::size_t>(std::bit_width((size - 1) / kSmallest));
  return size > kSmallest / 2 && index < kClasses ? &shelves[index] : nullptr;
}

/// Nothing in an arena is aligned more strictly than `operator new` aligns.
class RecyclingResource final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override { return take_block(size); }
  void do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) override { give_block(block, size); }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource* recycling_resource() {
  static auto* const resource = new RecyclingResource;
  return resource;
}

void* take_block(std::size_t size) {
  Shelf* shelf = shelf_for(size);
  if (shelf == nullptr) return ::operator new(size);
  for (std::atomic<void*>& place : *shelf) {
    if (void* block = place.exchange(nullptr)) return block;
  }
  return ::operator new(std::bit_ceil(size));
}

void give_block(void* block, std::size_t size) noexcept {
  if (Shelf* shelf = shelf_for(size)) {
    for (std::atomic<void*>& place : *shelf) {
      if (void* empty = nullptr; place.compare_exchange_strong(empty, block)) return;
    }
  }
  ::operator delete(block);
}

}  // namespace gpuferry::detail
