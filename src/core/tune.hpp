#pragma once

#include <cstdlib>

namespace gpuferry::detail {

/// A constant that the environment can override, for experiments.
inline std::size_t tune(const char* name, std::size_t usual) {
  const char* text = std::getenv(name);  // NOLINT
  return text == nullptr ? usual : std::strtoull(text, nullptr, 10);
}

}  // namespace gpuferry::detail
