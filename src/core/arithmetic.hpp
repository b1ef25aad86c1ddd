#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace gpuferry::detail {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) {
  return value / unit + (value % unit != 0 ? 1 : 0);
}
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }
constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value - value % unit; }

/// Empty on overflow.
constexpr std::optional<std::int64_t> checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::nullopt : std::optional(sum);
}

/// Empty on overflow.
constexpr std::optional<std::int64_t> checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::nullopt : std::optional(product);
}

}  // namespace gpuferry::detail
