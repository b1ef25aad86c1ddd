#include "core/fail.hpp"

#include <array>

namespace gpuferry::detail {
namespace {

/// The length of the printable UTF-8 character at the start of `text`, or 0.
std::size_t printable_length(std::string_view text) {
  const auto at = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0U; };
  const unsigned lead = at(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2 + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  unsigned code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((at(i) & 0xc0U) != 0x80) return 0;
    code = code << 6U | (at(i) & 0x3fU);
  }
  constexpr std::array<unsigned, 5> kLeast{0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast.at(length) && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void rethrow_in(std::string_view operation, std::string_view device) {
  const std::string prefix = device.empty() ? std::string(operation) : fmt::format("{}({})", operation, device);
  try {
    throw;
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", prefix, error.what());
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "{}: the host is out of memory", prefix);
  }
}

std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    value /= 1024;
    if (value < 1024) return fmt::format("{:.2f} {}", value, unit);
  }
  return fmt::format("{:.2f} EiB", value / 1024);
}

std::string in_quotes(std::string_view name) {
  constexpr std::size_t kLongest = 200;
  std::string text = "'";
  while (!name.empty() && text.size() < kLongest) {
    const std::size_t length = printable_length(name);
    text += length > 0 ? std::string(name.substr(0, length))
                       : fmt::format("\\x{:02x}", static_cast<unsigned char>(name.front()));
    name.remove_prefix(length > 0 ? length : 1);
  }
  return text + (name.empty() ? "'" : "'...");
}

}  // namespace gpuferry::detail
