#pragma once

#include <cstddef>
#include <cstdint>

#include "data/table/bits.hpp"
#include "data/table/frame.hpp"

namespace gpuferry::detail {

/// Checks two offsets of a string or a list against `limit`, the size of what they point into.
inline void check_offsets(Place place, const Node& node, std::int64_t first, std::int64_t last, std::int64_t limit) {
  if (first < 0) place.reject("it has the negative offset {}", first);
  if (last < first) place.reject("its offsets fall from {} to {}", first, last);
  const bool is_list = place.field().layout == Layout::List;
  if (last > limit) {
    place.reject("the offset {} lies past the end of its {}, at {}", last, is_list ? "child" : "data", limit);
  }
  if (!is_list && last > first && node.second.base == nullptr) {
    place.reject("its offsets span {} bytes, but its data buffer is null", last - first);
  }
}

/// The first run from `low` up to `high` that ends after `row`; `high` if none does. The ends need not be valid.
inline std::int64_t find_run(const std::byte* ends, std::int32_t width, std::int64_t low, std::int64_t high,
                             std::int64_t row) noexcept {
  while (low < high) {
    const std::int64_t middle = low + (high - low) / 2;
    if (load_integer(ends, middle, width) > row) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

/// The address of element `index` of an array.
inline Address element(Address array, std::int64_t index, std::int32_t width) noexcept {
  return array + static_cast<std::size_t>(index * width);
}

}  // namespace gpuferry::detail
