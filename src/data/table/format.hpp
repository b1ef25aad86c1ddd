#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/table/schema_state.hpp"
#include "gpuferry/dtype.hpp"

namespace gpuferry::detail {

/// What an Arrow format string says.
struct Format {
  std::string_view name;  ///< For people, without the parameters.
  Layout layout = Layout::Null;
  std::int32_t width = 0;  ///< As `Field::width`.
  /// How a fixed-width value shows in a tensor: as one element, or as a row of several.
  DType element{};
  bool is_row = false;
  bool is_integer = false;
  bool is_decimal = false;
};

/// Empty if `text` is no format. A union's type ids are left to `parse_type_ids`.
std::optional<Format> parse_format(std::string_view text);

/// The ids in a union's format, one for each child. Empty unless they are distinct and from 0 to 127.
std::optional<std::vector<std::int32_t>> parse_type_ids(std::string_view text);

/// The format of a field that was imported, and so is valid.
Format format_of(Place place);

/// See `Schema::type_name`.
std::string type_name(Place place);

}  // namespace gpuferry::detail
