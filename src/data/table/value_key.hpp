#pragma once

#include <cstdint>
#include <string>

#include "data/table/frame.hpp"

namespace gpuferry::detail {

/// Appends bytes that are equal for two rows of one type exactly if their values are, however they are laid out.
/// `node` is on the host, and `row` lies within its length. Throws `InvalidData` rather than read out of bounds.
void append_value_key(const Frame& frame, Place place, const Node& node, std::int64_t row, std::string& key);

}  // namespace gpuferry::detail
