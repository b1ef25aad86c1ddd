#pragma once

#include <arrow/json/from_string.h>
#include <arrow/table.h>

#include <memory>
#include <string>
#include <vector>

namespace gpuferry::test {

/// A table whose one column, "x", has a chunk for each JSON array.
inline std::shared_ptr<arrow::Table> table_of(const std::shared_ptr<arrow::DataType>& type,
                                              const std::vector<std::string>& chunks) {
  return arrow::Table::Make(arrow::schema({arrow::field("x", type)}),
                            {arrow::json::ChunkedArrayFromJSONString(type, chunks).ValueOrDie()});
}

}  // namespace gpuferry::test
