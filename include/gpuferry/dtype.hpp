#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "gpuferry/export.h"

namespace gpuferry {

/// The type of a tensor's elements. It holds every type that DLPack can describe.
struct GPUFERRY_API DType {
  /// The numbers are DLPack's type codes.
  enum class Kind : std::uint8_t {
    Int = 0,
    UInt = 1,
    Float = 2,
    Opaque = 3,
    BFloat = 4,
    Complex = 5,
    Bool = 6,
    Float8E3M4 = 7,
    Float8E4M3 = 8,
    Float8E4M3B11Fnuz = 9,
    Float8E4M3Fn = 10,
    Float8E4M3Fnuz = 11,
    Float8E5M2 = 12,
    Float8E5M2Fnuz = 13,
    Float8E8M0Fnu = 14,
    Float6E2M3Fn = 15,
    Float6E3M2Fn = 16,
    Float4E2M1Fn = 17,
  };

  Kind kind = Kind::UInt;
  std::uint8_t bits = 8;
  std::uint16_t lanes = 1;
  /// For types narrower than a byte: each element has a byte of its own, instead of being packed.
  bool padded = false;

  /// Reads a name as `name()` writes it. Throws `Unsupported` for any other.
  static DType parse(std::string_view name);

  /// "float32", "bfloat16", "bool", "float8_e4m3fn"; with lanes, "float32_x4"; when padded, "int4_padded".
  [[nodiscard]] std::string name() const;

  /// Whether elements share bytes. Such a tensor must be contiguous.
  [[nodiscard]] constexpr bool packed() const noexcept { return !padded && (bits * lanes) % 8 != 0; }

  /// The bytes of one element, rounded up.
  [[nodiscard]] constexpr std::size_t item_size() const noexcept { return (std::size_t{bits} * lanes + 7) / 8; }

  friend constexpr bool operator==(DType, DType) = default;
};

/// A C++ type that has a `DType`.
template <class T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || std::is_same_v<T, std::byte> ||
                  std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

/// The `DType` of a C++ type: `dtype_of<float>`.
template <Element T>
inline constexpr DType dtype_of = [] {
  DType type{.kind = DType::Kind::Complex, .bits = sizeof(T) * 8};
  if (std::is_integral_v<T> || std::is_same_v<T, std::byte>) type.kind = DType::Kind::UInt;
  if (std::is_signed_v<T>) type.kind = DType::Kind::Int;
  if (std::is_floating_point_v<T>) type.kind = DType::Kind::Float;
  if (std::is_same_v<T, bool>) type.kind = DType::Kind::Bool;
  return type;
}();

}  // namespace gpuferry
