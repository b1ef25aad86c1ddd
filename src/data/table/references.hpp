#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "data/table/bits.hpp"
#include "data/table/frame.hpp"
#include "transfer/shipment.hpp"

namespace gpuferry::detail {

/// A string view, as it lies in memory. Up to `kInline` bytes take the place of the last three members.
struct StringView {
  static constexpr std::int32_t kInline = 12;

  std::int32_t length;
  std::int32_t prefix;
  std::int32_t buffer;
  std::int32_t offset;
};

/// Throws for a view that does not lie in one of its array's `num_buffers` data buffers.
[[noreturn]] void reject_view(Place place, StringView entry, std::size_t num_buffers);

/// A range that rows refer to, and where it goes. A group is a view's data buffer or a union's child.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::uint32_t group = 0;
  std::uint32_t target_group = 0;
  std::int64_t target = 0;

  [[nodiscard]] std::int64_t size() const noexcept { return end - begin; }
};

/// Rows of views, list views or a dense union, which may refer to anywhere. The pointers are on the host, at row 0.
struct Referrers {
  Place place;
  const Node* node = nullptr;
  std::span<const DataBuffer> data{};
  std::int64_t length = 0;
  Bits validity{};  ///< Views only: a null view may hold anything.
  const std::byte* first = nullptr;
  const std::byte* second = nullptr;

  /// What the row refers to, checked; an empty range if nothing.
  [[nodiscard]] Range view(std::int64_t row) const {
    const auto entry = load<StringView>(first, row);
    if (static_cast<std::uint32_t>(entry.length) <= StringView::kInline || !validity[row]) return {};
    const std::int64_t end = std::int64_t{entry.offset} + entry.length;
    const auto buffer = static_cast<std::uint32_t>(entry.buffer);
    if ((entry.length | entry.offset) < 0 || buffer >= data.size() || end > data[buffer].size) {
      reject_view(place, entry, data.size());
    }
    return {entry.offset, end, buffer};
  }
  [[nodiscard]] Range list_view(std::int64_t row) const;
  [[nodiscard]] Range union_value(std::int64_t row) const;
};

/// For each of `all`, ranges that cover what it refers to: apart, and sorted by group and position. Small inputs get
/// exactly their references. Large ones may get small gaps too, which cost less to move than to step over.
std::vector<std::vector<Range>> find_references(std::span<const Referrers> all, const Shipment& shipment);

/// Whether views should move with all of their data buffers, unscanned: the buffers are small beside the views, or a
/// sample shows that the views use most of them. A scan must read every view before the first byte can move.
/// `rows.first` is null for views on a device, which are not sampled.
bool keeps_all_data(const Referrers& rows);

/// Finds the range that holds a position. References mostly rise, so it tries the last answer first.
class RangeFinder {
 public:
  explicit RangeFinder(std::span<const Range> ranges) noexcept : ranges_(ranges) {}

  /// Null if there is none.
  const Range* find(std::uint32_t group, std::int64_t position) noexcept {
    const auto holds = [&](std::size_t index) {
      return index < ranges_.size() && ranges_[index].group == group && ranges_[index].begin <= position &&
             position < ranges_[index].end;
    };
    if (!holds(last_) && !holds(++last_)) {
      const auto after = std::ranges::upper_bound(ranges_, std::pair(group, position), {}, [](const Range& range) {
        return std::pair(range.group, range.begin);
      });
      last_ = static_cast<std::size_t>(after - ranges_.begin()) - 1;
      if (!holds(last_)) return nullptr;
    }
    return &ranges_[last_];
  }

 private:
  std::span<const Range> ranges_;
  std::size_t last_ = 0;
};

}  // namespace gpuferry::detail
