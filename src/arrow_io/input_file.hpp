#pragma once

#include <arrow/buffer.h>

#include <filesystem>
#include <memory>

#include "gpuferry/arrow_io.hpp"

namespace gpuferry::detail {

struct InputFile {
  arrow_io::Format format;
  std::shared_ptr<arrow::Buffer> bytes;
};

/// Reads a whole file or pipe, once its first bytes show a format of ours.
///
/// It is copied and not mapped, so that another program's write cannot change it after we have validated it.
InputFile read_input(const std::filesystem::path& path, const arrow_io::Progress& progress);

}  // namespace gpuferry::detail
