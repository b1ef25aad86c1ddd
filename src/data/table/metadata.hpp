#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "data/table/bits.hpp"

namespace gpuferry::detail {

/// The pairs in metadata that was imported: a count, then each key and value after its length, all as int32.
inline std::vector<std::pair<std::string_view, std::string_view>> decode_metadata(std::string_view encoded) {
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  const auto take = [&] {
    const std::string_view bytes = encoded.substr(4, load<std::int32_t>(encoded.data()));
    encoded.remove_prefix(4 + bytes.size());
    return bytes;
  };
  if (!encoded.empty()) encoded.remove_prefix(4);
  while (!encoded.empty()) {
    const std::string_view key = take();
    pairs.emplace_back(key, take());
  }
  return pairs;
}

inline std::optional<std::string_view> extension_name(std::string_view encoded) {
  for (const auto& [key, value] : decode_metadata(encoded)) {
    if (key == "ARROW:extension:name") return value;
  }
  return std::nullopt;
}

}  // namespace gpuferry::detail
