#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/address.hpp"

namespace gpuferry::detail {

/// Where a strided array's bytes lie, in the fewest axes: runs of adjacent bytes, placed by the axes around them.
/// "Dense" positions count bytes in row-major order, as if the array were contiguous.
struct StridedLayout {
  struct Axis {
    std::int64_t size;
    std::int64_t stride;
  };

  /// Dense ranges begin at multiples of this, which every word and swap width divides.
  static constexpr std::size_t kUnit = 16;

  /// For an array with at least one element. Strides are in bytes.
  StridedLayout(std::size_t item_size, std::span<const std::int64_t> shape, std::span<const std::int64_t> strides);

  /// The lowest byte's distance from the first element: zero or negative.
  [[nodiscard]] std::int64_t lowest() const noexcept;

  /// From the lowest byte to just past the highest.
  [[nodiscard]] std::size_t extent() const noexcept;

  /// True unless the strides prove that no two elements share a byte.
  [[nodiscard]] bool may_overlap() const;

  std::size_t run;
  std::vector<Axis> axes;      ///< Innermost first. Never empty.
  std::size_t swap_width = 1;  ///< `gather` reverses each group of this many bytes: 1, 2, 4, 8 or 16.
};

/// Copies the dense `range` of the array at `array` to `dense`, which is where `range.begin` goes.
void gather(const StridedLayout& layout, const std::byte* array, std::byte* dense, ByteRange range);

/// The reverse of `gather`.
void scatter(const StridedLayout& layout, std::byte* array, const std::byte* dense, ByteRange range);

}  // namespace gpuferry::detail
