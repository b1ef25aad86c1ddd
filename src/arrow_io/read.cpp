#include <arrow/array/array_base.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>

#include "arrow_io/input_file.hpp"
#include "arrow_io/status.hpp"
#include "gpuferry/arrow_io.hpp"
#include "gpuferry/transfer.hpp"

namespace gpuferry::arrow_io {
namespace {

using detail::fail;
using detail::Step;
using Source = std::shared_ptr<arrow::io::BufferReader>;

constexpr Step kParquet{ErrorCode::InvalidData, "the Parquet data is damaged or cannot be decoded"};
constexpr Step kIpcFile{ErrorCode::InvalidData, "the Arrow IPC file is damaged"};
constexpr Step kIpcStream{ErrorCode::InvalidData, "the Arrow IPC stream is cut short or damaged"};

constexpr std::int64_t kParquetBatchRows = 1 << 20;
/// The share of the progress that goes to fetching the bytes; decoding and validating take the rest.
constexpr double kFetchShare = 0.3;

/// Gathers a file's batches. Arrow's readers trust offsets, indices and lengths, so each batch is validated in full.
class Batches {
 public:
  Batches(std::shared_ptr<arrow::Schema> schema, Step step) : schema_(std::move(schema)), step_(step) {}

  void add(std::shared_ptr<arrow::RecordBatch> batch) {
    step_.check(batch->Validate());
    for (int index = 0; index < batch->num_columns(); ++index) {
      const arrow::Status status = batch->column(index)->ValidateFull();
      if (status.ok()) continue;
      step_.check(status.WithMessage("column ", detail::in_quotes(batch->column_name(index)),
                                     ", in the batch from row ", rows_, ": ", status.message()));
    }
    if (batch->num_rows() < 0 || __builtin_add_overflow(rows_, batch->num_rows(), &rows_)) {
      step_.check(arrow::Status::Invalid("a batch claims ", batch->num_rows(), " rows"));
    }
    batches_.push_back(std::move(batch));
  }

  [[nodiscard]] std::int64_t rows() const noexcept { return rows_; }

  [[nodiscard]] std::shared_ptr<arrow::Table> table() const {
    return step_.take(arrow::Table::FromRecordBatches(schema_, batches_));
  }

 private:
  std::shared_ptr<arrow::Schema> schema_;
  Step step_;
  arrow::RecordBatchVector batches_;
  std::int64_t rows_ = 0;
};

std::unique_ptr<parquet::arrow::FileReader> open_parquet(const Source& source) {
  parquet::ReaderProperties file_properties;
  file_properties.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties properties(/*use_threads=*/true);
  properties.set_pre_buffer(false);
  properties.set_batch_size(kParquetBatchRows);
  properties.set_arrow_extensions_enabled(true);

  parquet::arrow::FileReaderBuilder builder;
  kParquet.check(builder.Open(source, file_properties));
  return kParquet.take(builder.properties(properties)->Build());
}

std::shared_ptr<arrow::Table> read_parquet(const Source& source, const Progress& progress) try {
  const auto file = open_parquet(source);
  Batches batches(kParquet.take(file->GetRecordBatchReader(std::vector<int>{}))->schema(), kParquet);
  // A row group at a time, since Arrow cannot join the dictionaries of several inside a nested column.
  const int groups = file->num_row_groups();
  for (int group = 0; group < groups; ++group) {
    const auto reader = kParquet.take(file->GetRecordBatchReader({group}));
    while (auto batch = kParquet.take(reader->Next())) batches.add(std::move(batch));
    progress((group + 1.0) / groups);
  }
  const std::int64_t promised = file->parquet_reader()->metadata()->num_rows();
  if (batches.rows() < promised) {
    kParquet.check(arrow::Status::Invalid("its footer counts ", promised, " rows, and it holds ", batches.rows()));
  }
  return batches.table();
} catch (const parquet::ParquetException& error) {
  fail(kParquet.code, "{}: {}", kParquet.words, error.what());
}

std::shared_ptr<arrow::Table> read_ipc_file(const Source& source, const Progress& progress) {
  const auto reader = kIpcFile.take(arrow::ipc::RecordBatchFileReader::Open(source));
  Batches batches(reader->schema(), kIpcFile);
  const int count = reader->num_record_batches();
  for (int index = 0; index < count; ++index) {
    batches.add(kIpcFile.take(reader->ReadRecordBatch(index)));
    progress((index + 1.0) / count);
  }
  return batches.table();
}

std::shared_ptr<arrow::Table> read_ipc_stream(const Source& source, const Progress& progress) {
  const std::int64_t size = kIpcStream.take(source->GetSize());
  const auto reader = kIpcStream.take(arrow::ipc::RecordBatchStreamReader::Open(source));
  Batches batches(reader->schema(), kIpcStream);
  while (auto batch = kIpcStream.take(reader->Next())) {
    batches.add(std::move(batch));
    progress(static_cast<double>(kIpcStream.take(source->Tell())) / static_cast<double>(size));
  }
  // Streams joined by `cat`, or a header overwritten by zeros, would otherwise lose rows without a word.
  if (const std::int64_t rest = size - kIpcStream.take(source->Tell()); rest > 0) {
    fail(ErrorCode::InvalidData, "{} bytes follow the end of the Arrow IPC stream", rest);
  }
  return batches.table();
}

std::shared_ptr<arrow::Table> decode(const detail::InputFile& file, const Progress& progress) {
  const auto source = std::make_shared<arrow::io::BufferReader>(file.bytes);
  if (file.format == Format::Parquet) return read_parquet(source, progress);
  return file.format == Format::IpcFile ? read_ipc_file(source, progress) : read_ipc_stream(source, progress);
}

}  // namespace

FileContents read_arrow(const std::filesystem::path& path, const ReadOptions& options) {
  const auto report = [&](double done) {
    if (options.progress) options.progress(done);
  };
  return detail::on_file("read", path, [&] {
    const detail::InputFile file = detail::read_input(path, [&](double done) { report(kFetchShare * done); });
    auto table = decode(file, [&](double done) { report(kFetchShare + (1 - kFetchShare) * done); });
    report(1);
    return FileContents{file.format, std::move(table)};
  });
}

Table read(const std::filesystem::path& path, const Device& device, const ReadOptions& options) {
  const FileContents contents = read_arrow(path, options);
  return detail::on_file("read", path,
                         [&] { return to_device(from_arrow(*contents.table), device, options.transfer); });
}

}  // namespace gpuferry::arrow_io
