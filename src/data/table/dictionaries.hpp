#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "data/table/frame.hpp"
#include "data/table/null_counts.hpp"

namespace gpuferry::detail {

/// Numbers the arrays of one field, so that those which are the very same memory get the same number.
class DistinctArrays {
 public:
  DistinctArrays(const Frame& frame, Place place) noexcept : frame_(&frame), place_(place) {}

  /// The index of `node`'s data in `nodes`, which it is added to if new.
  std::size_t add(const Node& node);

  [[nodiscard]] std::span<const Node* const> nodes() const noexcept { return nodes_; }

 private:
  const Frame* frame_;
  Place place_;
  std::vector<const Node*> nodes_;
  std::unordered_multimap<std::size_t, std::size_t> by_hash_;
};

/// One dictionary that holds the values of several.
struct UnifiedDictionary {
  std::vector<Rows> values;                        ///< What it is made of, in order.
  std::vector<std::vector<std::int64_t>> indices;  ///< For each of the several, where its values went.
};

/// Unifies host dictionaries of the field `place`. It adds no value twice, as pandas refuses repeated categories.
/// Throws `Unsupported` if the indices cannot number the result, or if no one order suits ordered dictionaries.
UnifiedDictionary unify(const Frame& frame, Place place, std::span<const Node* const> dictionaries);

/// The largest index that a dictionary field can hold.
std::int64_t max_index(Place place);

/// Throws for the index at `index`, which lies outside a dictionary of `size` values.
[[noreturn]] void reject_index(Place place, const std::byte* index, std::int64_t size);

}  // namespace gpuferry::detail
