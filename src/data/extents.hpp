#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gpuferry/dtype.hpp"

namespace gpuferry::detail {

/// A checked shape with its strides in bytes. Up to four axes need no allocation.
class Extents {
 public:
  /// Empty `strides` means contiguous. Throws `InvalidArgument` for a negative size, or if a byte count overflows.
  Extents(DType dtype, std::span<const std::int64_t> shape, std::span<const std::int64_t> strides = {});

  [[nodiscard]] std::span<const std::int64_t> shape() const noexcept { return {values(), rank_}; }
  [[nodiscard]] std::span<const std::int64_t> strides() const noexcept { return {values() + rank_, rank_}; }
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t nbytes() const noexcept { return nbytes_; }
  [[nodiscard]] bool contiguous() const noexcept { return contiguous_; }

 private:
  [[nodiscard]] const std::int64_t* values() const noexcept { return many_.empty() ? few_.data() : many_.data(); }

  std::array<std::int64_t, 8> few_{};
  std::vector<std::int64_t> many_;
  std::size_t rank_;
  std::int64_t size_ = 1;
  std::size_t nbytes_ = 0;
  bool contiguous_ = true;
};

/// "(2, 3)".
std::string format_dims(std::span<const std::int64_t> dims);

}  // namespace gpuferry::detail
