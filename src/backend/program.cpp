#include "backend/program.hpp"

#include <algorithm>
#include <charconv>
#include <mutex>

#include "core/fail.hpp"

namespace gpuferry::detail {
namespace {

struct Folders {
  std::mutex mutex;
  std::vector<std::string> paths;
};

Folders& folders() {
  static auto* const instance = new Folders;
  return *instance;
}

/// The line that a message names as "file:12:" or "file(12)"; 0 if it names none of this file.
std::size_t line_named_in(std::string_view message, std::string_view file) {
  for (auto at = message.find(file); at != std::string_view::npos; at = message.find(file, at + 1)) {
    const std::string_view rest = message.substr(at + file.size());
    if (rest.size() < 2 || (rest[0] != ':' && rest[0] != '(') || (at > 0 && message[at - 1] != ' ')) continue;
    std::size_t line = 0;
    const std::string_view digits = rest.substr(1);
    if (std::from_chars(digits.data(), digits.data() + digits.size(), line).ec == std::errc{}) return line;
  }
  return 0;
}

bool calls_unknown(const std::vector<std::string_view>& messages, std::string_view name) {
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const auto says = [&](std::string_view words) { return messages[i].find(words) != std::string_view::npos; };
    if (says(fmt::format("undeclared identifier '{}'", name)) || says(fmt::format("unknown type name '{}'", name)) ||
        says(fmt::format("identifier \"{}\" is undefined", name))) {
      return true;
    }
    // NVRTC does not name an unknown word that starts a declaration, but it quotes the line.
    if (says("no storage class") && i + 1 < messages.size() && trimmed(messages[i + 1]).starts_with(name)) return true;
  }
  return false;
}

/// The likely cause, if the compiler does not know a name of our headers or of the other back end's language.
std::string advice_for(const std::vector<std::string_view>& messages) {
  static constexpr auto kRemedies = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"gf_appender", "include <gpuferry/kernel/appender.h>"},
      {"gf_caller", "include <gpuferry/kernel/call.h>"},
      {"gf_log", "include <gpuferry/kernel/log.h>"},
      {"gf_progress", "include <gpuferry/kernel/progress.h>"},
      {"gf_cancelled", "include <gpuferry/kernel/progress.h>"},
      {"gf_reader", "include <gpuferry/kernel/feed.h>"},
      {"gf_table", "include <gpuferry/kernel/table.h>"},
      {"gf_writer", "include <gpuferry/kernel/channel.h>"},
      {"GF_KERNEL", "include <gpuferry/kernel/portable.h>"},
      {"__global__", "it is CUDA's, and this device takes OpenCL C; <gpuferry/kernel/portable.h> has names for both"},
      {"__kernel", "it is OpenCL's, and this device takes CUDA C++; <gpuferry/kernel/portable.h> has names for both"},
  });
  for (const auto& [name, remedy] : kRemedies) {
    if (calls_unknown(messages, name)) return fmt::format(" {} is unknown: {}", name, remedy);
  }
  return "";
}

}  // namespace

std::unique_ptr<Compiler> open_compiler(const DeviceInfo& info, [[maybe_unused]] Context& context) {
#ifdef GPUFERRY_HAS_CUDA
  if (info.backend == Backend::Cuda) return open_cuda_compiler(context);
#endif
#ifdef GPUFERRY_HAS_OPENCL
  if (info.backend == Backend::OpenCL) return open_opencl_compiler(context);
#endif
  fail(ErrorCode::Unsupported, "{} runs no kernels: use a CUDA or OpenCL device (PoCL makes one of any CPU)",
       info.name);
}

void add_compiler_folder(std::string folder) {
  const std::scoped_lock lock(folders().mutex);
  auto& paths = folders().paths;
  if (std::ranges::find(paths, folder) == paths.end()) paths.push_back(std::move(folder));
}

std::vector<std::string> compiler_folders() {
  const std::scoped_lock lock(folders().mutex);
  return folders().paths;
}

std::optional<DType> number_named(std::string_view type) {
  struct Names {
    DType dtype;
    std::array<std::string_view, 4> spellings;
  };
  static constexpr auto kNumbers = std::to_array<Names>({
      {dtype_of<bool>, {"bool"}},
      {dtype_of<std::int8_t>, {"char", "signed char", "gf_i8"}},
      {dtype_of<std::uint8_t>, {"uchar", "unsigned char", "gf_u8"}},
      {dtype_of<std::int16_t>, {"short", "gf_i16"}},
      {dtype_of<std::uint16_t>, {"ushort", "unsigned short", "gf_u16"}},
      {dtype_of<std::int32_t>, {"int", "gf_i32"}},
      {dtype_of<std::uint32_t>, {"uint", "unsigned int", "gf_u32"}},
      {dtype_of<std::int64_t>, {"long", "long long", "gf_i64"}},
      {dtype_of<std::uint64_t>, {"ulong", "unsigned long", "unsigned long long", "gf_u64"}},
      {dtype_of<float>, {"float"}},
      {dtype_of<double>, {"double"}},
  });
  for (const auto& [dtype, spellings] : kNumbers) {
    if (!type.empty() && std::ranges::find(spellings, type) != spellings.end()) return dtype;
  }
  return std::nullopt;
}

void fail_to_compile(const Source& source, std::string_view log) {
  const std::vector<std::string_view> lines = lines_of(source.text);
  const std::vector<std::string_view> messages = lines_of(trimmed(log));
  std::string report = advice_for(messages);
  for (std::size_t i = 0; i < messages.size(); ++i) {
    report += fmt::format("\n{}", messages[i]);
    const std::size_t line = line_named_in(messages[i], source.file_name);
    if (line == 0 || line > lines.size()) continue;
    const std::string_view text = trimmed(lines[line - 1]);
    const bool is_shown = i + 1 < messages.size() && messages[i + 1].find(text) != std::string_view::npos;
    if (!is_shown) report += fmt::format("\n    {}", text);
  }
  fail(ErrorCode::InvalidArgument, "{} does not compile:{}", in_quotes(source.entry), report);
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank(" \t\r\n\0", 5);
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

}  // namespace gpuferry::detail
