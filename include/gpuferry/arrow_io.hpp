#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "gpuferry/device.hpp"
#include "gpuferry/export.h"
#include "gpuferry/table.hpp"
#include "gpuferry/transfer_options.hpp"

namespace arrow {
class Table;
}

/// Files and tables through Arrow C++. Link `gpuferry::arrow_io`.
namespace gpuferry::arrow_io {

enum class Format : std::uint8_t { Parquet, IpcFile, IpcStream };

/// "Parquet", "Arrow IPC file" or "Arrow IPC stream".
GPUFERRY_API std::string_view format_name(Format format) noexcept;

/// Told, on the calling thread, what share of the work is done, from 0 to 1. An exception from it ends the call and
/// reaches the caller.
using Progress = std::function<void(double done)>;

struct ReadOptions {
  /// For the transfer to the device.
  TransferOptions transfer{};
  Progress progress{};
};

struct WriteOptions {
  /// Empty means `output_format(path)`.
  std::optional<Format> format{};
  Progress progress{};
};

/// What a file held.
struct FileContents {
  Format format = Format::Parquet;
  std::shared_ptr<arrow::Table> table;
};

/// Reads a Parquet or Arrow IPC file, or a pipe that carries one, to `device`. The content decides the format, and
/// every value is validated before use. Throws `Io`, `InvalidData` or `Unsupported`, naming the file and the cause.
GPUFERRY_API Table read(const std::filesystem::path& path, const Device& device = {}, const ReadOptions& options = {});

/// As `read`, but gives Arrow's own table and moves nothing to a device.
GPUFERRY_API FileContents read_arrow(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes a table from any device. A regular file is replaced in one step, so a call that fails leaves it as it was.
/// Throws `Io`, or `Unsupported` for a column that the format cannot hold.
GPUFERRY_API void write(const Table& table, const std::filesystem::path& path, const WriteOptions& options = {});

/// The format that a name asks for: Parquet for .parquet and .pq, an IPC stream for .arrows and .stream, else an IPC
/// file. Throws `Unsupported` for the extension of a format that we do not write, such as .csv.
GPUFERRY_API Format output_format(const std::filesystem::path& path);

/// A host table that shares `table`'s memory and keeps it alive.
GPUFERRY_API Table from_arrow(const arrow::Table& table);

/// Arrow's form of a table. It shares a host table's memory, and downloads one that is on a device.
GPUFERRY_API std::shared_ptr<arrow::Table> to_arrow(const Table& table);

}  // namespace gpuferry::arrow_io
