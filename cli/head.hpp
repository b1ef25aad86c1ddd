#pragma once

#include <string>

#include "gpuferry/schema.hpp"
#include "output.hpp"

namespace arrow {
class Table;
}

namespace gpuferry::cli {

/// An array of rows, each an array of values, since columns may share a name.
Json rows_json(const arrow::Table& table);

/// The rows under their names and types, with long values cut.
std::string rows_text(const arrow::Table& table, const Schema& schema);

}  // namespace gpuferry::cli
