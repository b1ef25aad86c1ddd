#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gpuferry::detail {

static_assert(std::endian::native == std::endian::little, "bitmaps are read a word at a time");

/// Element `index` of an array that need not be aligned.
template <class T>
T load(const void* array, std::size_t index = 0) noexcept {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(array) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(void* array, std::size_t index, T value) noexcept {
  std::memcpy(static_cast<std::byte*>(array) + index * sizeof(T), &value, sizeof(T));
}

/// Calls `body` with a signed integer of `width` bytes, for its type.
template <class Body>
decltype(auto) with_integer(std::int32_t width, const Body& body) {
  if (width == 4) return body(std::int32_t{});
  if (width == 8) return body(std::int64_t{});
  if (width == 2) return body(std::int16_t{});
  return body(std::int8_t{});
}

/// Element `index` of an array of signed integers of `width` bytes.
inline std::int64_t load_integer(const void* array, std::size_t index, std::int32_t width) noexcept {
  return with_integer(width, [&]<class T>(T) -> std::int64_t { return load<T>(array, index); });
}

/// The largest signed integer of `width` bytes.
constexpr std::int64_t max_integer(std::int32_t width) noexcept { return INT64_MAX >> (64 - 8 * width); }

/// The bytes that hold `length` bits from bit `first`, counted from the one that holds the first.
constexpr std::size_t bytes_of_bits(std::int64_t first, std::int64_t length) noexcept {
  return length == 0 ? 0 : (static_cast<std::size_t>(first % 8) + static_cast<std::size_t>(length) + 7) / 8;
}

/// A position in a bitmap on the host. Without a bitmap every bit is set, as for validity.
struct Bits {
  const std::byte* bytes = nullptr;
  std::int64_t first = 0;

  [[nodiscard]] bool operator[](std::int64_t index) const noexcept {
    const auto bit = static_cast<std::size_t>(first + index);
    return bytes == nullptr || ((std::to_integer<unsigned>(bytes[bit / 8]) >> (bit % 8)) & 1U) != 0;
  }
  friend Bits operator+(Bits bits, std::int64_t count) noexcept { return {bits.bytes, bits.first + count}; }
};

std::int64_t count_zeros(Bits bits, std::int64_t length) noexcept;

/// Writes a bitmap from its start, and never reads it.
class BitWriter {
 public:
  explicit BitWriter(std::byte* target) noexcept : target_(target) {}

  void append(Bits bits, std::int64_t length) noexcept;

  /// Writes the last byte if it is partial, with zeros in its unused bits.
  void finish() noexcept;

 private:
  std::byte* target_;
  std::uint64_t pending_ = 0;
  unsigned count_ = 0;  ///< How many bits are pending: fewer than 8.
};

}  // namespace gpuferry::detail
