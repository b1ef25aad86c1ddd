#include "arrow_io/format.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "core/fail.hpp"

namespace gpuferry::arrow_io {
namespace {

using detail::fail;

struct Signature {
  Format format;
  std::string_view magic;
  bool at_both_ends;
};

constexpr std::array kSignatures{
    Signature{Format::Parquet, "PAR1", true},
    Signature{Format::IpcFile, "ARROW1", true},
    Signature{Format::IpcStream, "\xff\xff\xff\xff", false},
};

struct Foreign {
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view kText = "text, such as CSV";

constexpr std::array kForeign{
    Foreign{"PARE", "encrypted Parquet"},
    Foreign{"FEA1", "Feather version 1"},
    Foreign{"\x1f\x8b", "gzip data, which must be unpacked first"},
    Foreign{"\x28\xb5\x2f\xfd", "Zstandard data, which must be unpacked first"},
    Foreign{"PK\x03\x04", "a ZIP archive or a spreadsheet"},
    Foreign{"version https://git-lfs", "a Git LFS pointer, whose data `git lfs pull` fetches"},
    Foreign{"\xff\xfe", kText},
    Foreign{"\xfe\xff", kText},
};

constexpr auto kUnwritten =
    std::to_array<std::string_view>({".avro", ".csv", ".gz", ".json", ".jsonl", ".ndjson", ".npy", ".npz", ".orc",
                                     ".tsv", ".txt", ".xls", ".xlsx", ".zip", ".zst"});

std::string_view describe(std::string_view head) {
  for (const Foreign& foreign : kForeign) {
    if (head.starts_with(foreign.magic)) return foreign.description;
  }
  const bool text = std::ranges::all_of(head, [](unsigned char byte) { return byte >= ' ' || std::isspace(byte); });
  return text ? kText : "of an unknown format";
}

}  // namespace

std::string_view format_name(Format format) noexcept {
  switch (format) {
    case Format::Parquet:
      return "Parquet";
    case Format::IpcFile:
      return "Arrow IPC file";
    case Format::IpcStream:
      return "Arrow IPC stream";
  }
  return "unknown";
}

Format output_format(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (extension == ".parquet" || extension == ".pq") return Format::Parquet;
  if (extension == ".arrows" || extension == ".stream") return Format::IpcStream;
  if (std::ranges::find(kUnwritten, extension) != kUnwritten.end()) {
    fail(ErrorCode::Unsupported, "write({}): {} files cannot be written; end the name in .parquet, .arrow or .arrows",
         detail::in_quotes(path.native()), extension);
  }
  return Format::IpcFile;
}

}  // namespace gpuferry::arrow_io

namespace gpuferry::detail {

using namespace arrow_io;

Format recognise(std::string_view head) {
  if (head.empty()) fail(ErrorCode::InvalidData, "the file is empty");
  for (const Signature& signature : kSignatures) {
    if (head.starts_with(signature.magic)) return signature.format;
    if (signature.magic.starts_with(head)) fail(ErrorCode::InvalidData, "the file is cut short");
  }
  fail(ErrorCode::Unsupported, "only Parquet and Arrow IPC can be read, and this file is {}", describe(head));
}

void expect_ending(Format format, std::string_view bytes) {
  const Signature& signature = *std::ranges::find(kSignatures, format, &Signature::format);
  if (signature.at_both_ends && !bytes.substr(signature.magic.size()).ends_with(signature.magic)) {
    fail(ErrorCode::InvalidData,
         "the file is cut short, or still being written: its {} bytes end without the {} footer", bytes.size(),
         format_name(format));
  }
}

}  // namespace gpuferry::detail
