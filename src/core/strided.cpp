#include "core/strided.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace gpuferry::detail {
namespace {

using Axis = StridedLayout::Axis;

/// Copies between an array and its dense form; whichever is const is the source. `Run` is 0 where it is not fixed.
template <std::size_t Run, class ArrayByte, class DenseByte>
class Walk {
 public:
  Walk(const StridedLayout& layout, ArrayByte* array, DenseByte* dense)
      : axes_(layout.axes), run_(layout.run), array_(array), dense_(dense) {}

  void copy(ByteRange range) {
    seek(range.begin / run());
    std::size_t left = range.size();
    if (const std::size_t skip = range.begin % run(); skip != 0) {
      const std::size_t size = std::min(left, run() - skip);
      move(array_ + skip, dense_, size);
      dense_ += size;
      left -= size;
      advance(0, 1);
    }
    for (auto runs = static_cast<std::int64_t>(left / run()); runs > 0;) {
      const std::int64_t count =
          is_transposed() && index_[0] == 0 && runs >= 2 * axes_[0].size ? copy_rows(runs) : copy_row(runs);
      dense_ += count * run();
      runs -= count;
    }
    if (left % run() != 0) move(array_, dense_, left % run());
  }

 private:
  static constexpr std::int64_t kTile = 16;

  [[nodiscard]] std::size_t run() const { return Run != 0 ? Run : run_; }

  static void move(ArrayByte* array, DenseByte* dense, std::size_t size) {
    if constexpr (std::is_const_v<ArrayByte>) {
      std::memcpy(dense, array, size);
    } else {
      std::memcpy(array, dense, size);
    }
  }

  void seek(std::size_t position) {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
      index_.at(axis) = static_cast<std::int64_t>(position % axes_[axis].size);
      position /= axes_[axis].size;
      array_ += index_.at(axis) * axes_[axis].stride;
    }
  }

  /// Steps at most to the end of `axis`. Past the last element it wraps to the first, so it never leaves the array.
  void advance(std::size_t axis, std::int64_t steps) {
    for (; axis < axes_.size(); ++axis, steps = 1) {
      std::int64_t& index = index_[axis];
      const std::int64_t next = index + steps == axes_[axis].size ? 0 : index + steps;
      array_ += (next - index) * axes_[axis].stride;
      index = next;
      if (next != 0) return;
    }
  }

  std::int64_t copy_row(std::int64_t runs) {
    const std::int64_t count = std::min(runs, axes_[0].size - index_[0]);
    const std::int64_t stride = axes_[0].stride;
    ArrayByte* const array = array_;
    DenseByte* const dense = dense_;
    // With a constant stride the compiler vectorises the common cases.
    const auto loop = [&](auto step) {
      for (std::int64_t i = 0; i < count; ++i) move(array + i * step, dense + i * run(), run());
    };
    if (constexpr auto kPair = static_cast<std::int64_t>(2 * Run); stride == kPair) {
      loop(std::integral_constant<std::int64_t, kPair>());
    } else {
      loop(stride);
    }
    advance(0, count);
    return count;
  }

  /// Whether neighbours in memory lie in different rows, so that a row at a time would waste most of each cache line.
  [[nodiscard]] bool is_transposed() const {
    return Run != 0 && axes_.size() >= 2 && std::abs(axes_[0].stride) >= 64 && std::abs(axes_[1].stride) < 64;
  }

  std::int64_t copy_rows(std::int64_t runs) {
    const auto [width, column_stride] = axes_[0];
    const std::int64_t row_stride = axes_[1].stride;
    const std::int64_t rows = std::min({runs / width, axes_[1].size - index_[1], 4 * kTile});
    ArrayByte* const array = array_;
    DenseByte* const dense = dense_;
    for (std::int64_t first = 0; first < width; first += kTile) {
      const std::int64_t last = std::min(width, first + kTile);
      for (std::int64_t column = last; column < std::min(width, last + kTile); ++column) {
        __builtin_prefetch(array + column * column_stride, 0, 2);
      }
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = first; column < last; ++column) {
          move(array + row * row_stride + column * column_stride, dense + (row * width + column) * run(), run());
        }
      }
    }
    advance(1, rows);
    return rows * width;
  }

  std::span<const Axis> axes_;
  std::size_t run_;
  ArrayByte* array_;
  DenseByte* dense_;
  std::array<std::int64_t, 64> index_{};  ///< Each axis has two or more elements, so there are fewer than 64.
};

template <class ArrayByte, class DenseByte>
void walk(const StridedLayout& layout, ArrayByte* array, DenseByte* dense, ByteRange range) {
  switch (layout.run) {
    case 1:
      return Walk<1, ArrayByte, DenseByte>(layout, array, dense).copy(range);
    case 2:
      return Walk<2, ArrayByte, DenseByte>(layout, array, dense).copy(range);
    case 4:
      return Walk<4, ArrayByte, DenseByte>(layout, array, dense).copy(range);
    case 8:
      return Walk<8, ArrayByte, DenseByte>(layout, array, dense).copy(range);
    case 16:
      return Walk<16, ArrayByte, DenseByte>(layout, array, dense).copy(range);
    default:
      return Walk<0, ArrayByte, DenseByte>(layout, array, dense).copy(range);
  }
}

template <class Word>
void swap_words(std::byte* bytes, std::size_t size, Word (*swap)(Word)) {
  for (std::size_t at = 0; at < size; at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, bytes + at, sizeof word);
    word = swap(word);
    std::memcpy(bytes + at, &word, sizeof word);
  }
}

void swap_bytes(std::byte* bytes, std::size_t size, std::size_t width) {
  if (width == 2) {
    swap_words<std::uint16_t>(bytes, size, [](std::uint16_t word) { return __builtin_bswap16(word); });
  } else if (width == 4) {
    swap_words<std::uint32_t>(bytes, size, [](std::uint32_t word) { return __builtin_bswap32(word); });
  } else if (width == 8) {
    swap_words<std::uint64_t>(bytes, size, [](std::uint64_t word) { return __builtin_bswap64(word); });
  } else {
    for (std::size_t at = 0; at < size; at += width) std::reverse(bytes + at, bytes + at + width);
  }
}

}  // namespace

StridedLayout::StridedLayout(std::size_t item_size, std::span<const std::int64_t> shape,
                             std::span<const std::int64_t> strides)
    : run(item_size) {
  for (std::size_t i = shape.size(); i-- > 0;) {
    std::int64_t joined = 0;
    if (shape[i] == 1) continue;
    if (axes.empty() && strides[i] == static_cast<std::int64_t>(run)) {
      run *= shape[i];
    } else if (!axes.empty() && !__builtin_mul_overflow(axes.back().size, axes.back().stride, &joined) &&
               strides[i] == joined) {
      axes.back().size *= shape[i];
    } else {
      axes.push_back({shape[i], strides[i]});
    }
  }
  if (axes.empty()) axes.push_back({1, 0});
}

std::int64_t StridedLayout::lowest() const noexcept {
  std::int64_t low = 0;
  for (const auto [size, stride] : axes) low += (size - 1) * std::min<std::int64_t>(stride, 0);
  return low;
}

std::size_t StridedLayout::extent() const noexcept {
  std::size_t bytes = run;
  for (const auto [size, stride] : axes) bytes += (size - 1) * std::abs(stride);
  return bytes;
}

bool StridedLayout::may_overlap() const {
  std::vector<Axis> sorted = axes;
  std::ranges::sort(sorted, {}, [](Axis axis) { return std::abs(axis.stride); });
  auto covered = static_cast<std::int64_t>(run);
  for (const auto [size, stride] : sorted) {
    if (size > 1 && std::abs(stride) < covered) return true;
    covered += (size - 1) * std::abs(stride);
  }
  return false;
}

void gather(const StridedLayout& layout, const std::byte* array, std::byte* dense, ByteRange range) {
  walk(layout, array, dense, range);
  if (layout.swap_width > 1) swap_bytes(dense, range.size(), layout.swap_width);
}

void scatter(const StridedLayout& layout, std::byte* array, const std::byte* dense, ByteRange range) {
  walk(layout, array, dense, range);
}

}  // namespace gpuferry::detail
