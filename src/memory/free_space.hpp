#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <tuple>

namespace gpuferry::detail {

struct DeviceBlock {
  void* base = nullptr;
  std::size_t size = 0;
};

/// The bookkeeping of a device pool: which parts of the driver's allocations ("segments") are free. No locks, no
/// driver.
///
/// Small and medium blocks are cut from segments of their own tier, best fit first, and join again when freed. A large
/// block is a whole segment, so that a small survivor never holds a large allocation.
class FreeSpace {
 public:
  static constexpr std::size_t kAlignment = 256;

  /// `granule` is the driver's unit, or 0 if its allocations cannot be divided.
  explicit FreeSpace(std::size_t granule) noexcept : granule_(granule) {}

  /// The size of the segment to add when `take(size)` finds nothing.
  [[nodiscard]] std::size_t segment_size(std::size_t size) const noexcept;

  /// Adds a new segment, and takes `size` bytes from it.
  DeviceBlock add_and_take(DeviceBlock segment, std::size_t size);

  std::optional<DeviceBlock> take(std::size_t size);
  void give_back(void* base);

  /// Forgets the wholly free segment that was used longest ago, and returns it for the driver to free.
  std::optional<DeviceBlock> evict();

  [[nodiscard]] std::size_t free_bytes() const noexcept { return free_bytes_; }

 private:
  enum class Tier : std::uint8_t { Small, Medium, Whole };

  struct Range {
    std::size_t size;
    DeviceBlock segment;
    Tier tier;
    bool is_free = false;
    std::uint64_t freed_at = 0;
  };
  using Ranges = std::map<std::byte*, Range>;

  [[nodiscard]] Tier tier_of(std::size_t size) const noexcept;
  DeviceBlock cut(Ranges::iterator range, std::size_t size);
  void mark_free(Ranges::iterator range);
  void mark_taken(Ranges::iterator range);

  std::size_t granule_;
  Ranges ranges_;
  std::set<std::tuple<Tier, std::size_t, std::byte*>> free_;
  std::size_t free_bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace gpuferry::detail
