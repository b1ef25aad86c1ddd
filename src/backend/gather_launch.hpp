#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "backend/gather_arguments.hpp"
#include "core/strided.hpp"

namespace gpuferry::detail {

struct GatherLaunch {
  static constexpr unsigned kGroupSize = 256;

  /// `alignment` is the bitwise or of both ends' addresses. The layout has at most `kMaxGatherAxes` axes.
  GatherLaunch(const StridedLayout& layout, ByteRange range, std::uint64_t alignment) {
    alignment |= layout.run | StridedLayout::kUnit;
    for (const auto [size, stride] : layout.axes) {
      arguments.sizes[arguments.rank] = size;
      arguments.strides[arguments.rank++] = stride;
      alignment |= static_cast<std::uint64_t>(stride);
    }
    arguments.word_size = std::uint64_t{1} << std::countr_zero(alignment);
    arguments.first_word = range.begin / arguments.word_size;
    arguments.words = range.size() / arguments.word_size;
    arguments.run_words = layout.run / arguments.word_size;
    groups = static_cast<unsigned>(std::min<std::uint64_t>(arguments.words / kGroupSize + 1, 4096));
  }

  GatherArguments arguments{};
  unsigned groups = 0;
};

}  // namespace gpuferry::detail
