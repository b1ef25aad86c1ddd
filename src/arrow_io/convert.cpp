#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include <variant>

#include "arrow_io/status.hpp"
#include "gpuferry/arrow.hpp"
#include "gpuferry/arrow_io.hpp"
#include "gpuferry/transfer.hpp"

namespace gpuferry::arrow_io {
namespace {

using detail::fail;

/// The C interface ends a name at its first NUL, which would rename the column without a word.
void expect_whole_names(const arrow::FieldVector& fields) {
  for (const auto& field : fields) {
    if (field->name().find('\0') != std::string::npos) {
      fail(ErrorCode::Unsupported,
           "from_arrow: the field name {} has a NUL, which the Arrow C interface "
           "cannot carry",
           detail::in_quotes(field->name()));
    }
    const arrow::DataType* type = field->type().get();
    if (type->id() == arrow::Type::DICTIONARY) {
      type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
    }
    expect_whole_names(type->fields());
  }
}

}  // namespace

Table from_arrow(const arrow::Table& table) {
  constexpr detail::Step kExporting{ErrorCode::InvalidData, "from_arrow"};
  kExporting.check(table.Validate());
  expect_whole_names(table.schema()->fields());
  // The reader refers to `table`, which is safe because the stream is read to its end here.
  ArrowArrayStream stream{};
  kExporting.check(arrow::ExportRecordBatchReader(std::make_shared<arrow::TableBatchReader>(table), &stream));
  Data data = gpuferry::from_arrow(&stream);
  if (auto* result = std::get_if<Table>(&data)) return std::move(*result);
  fail(ErrorCode::Unsupported, "from_arrow: the schema's metadata marks the whole table as an extension type");
}

std::shared_ptr<arrow::Table> to_arrow(const Table& table) {
  constexpr detail::Step kImporting{ErrorCode::InvalidData, "to_arrow"};
  ArrowArrayStream stream{};
  (table.device().is_cpu() ? table : to_host(table)).export_to(&stream);
  return kImporting.take(kImporting.take(arrow::ImportRecordBatchReader(&stream))->ToTable());
}

}  // namespace gpuferry::arrow_io
