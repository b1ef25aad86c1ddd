#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuferry::detail {

inline constexpr std::size_t kMaxGatherAxes = 32;

/// The gather kernels' argument. opencl/kernels.cl declares the same layout.
struct GatherArguments {
  std::uint64_t first_word;  ///< In dense order.
  std::uint64_t words;
  std::uint64_t word_size;
  std::uint64_t run_words;
  std::uint64_t rank;
  std::int64_t sizes[kMaxGatherAxes];  // Device code reads them.
  std::int64_t strides[kMaxGatherAxes];
};

}  // namespace gpuferry::detail
