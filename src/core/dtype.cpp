#include "gpuferry/dtype.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "core/fail.hpp"

namespace gpuferry {
namespace {

struct KindName {
  std::string_view stem;
  std::uint8_t bits;  ///< The width that the stem alone implies; 0 if the width always follows it.
};

// In the order of DType::Kind.
constexpr std::array<KindName, 18> kNames{{
    {"int", 0},
    {"uint", 0},
    {"float", 0},
    {"opaque", 0},
    {"bfloat", 0},
    {"complex", 0},
    {"bool", 8},
    {"float8_e3m4", 8},
    {"float8_e4m3", 8},
    {"float8_e4m3b11fnuz", 8},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"float8_e8m0fnu", 8},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
    {"float4_e2m1fn", 4},
}};

template <class Number>
std::optional<Number> positive(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() && value > 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string DType::name() const {
  const auto code = static_cast<std::size_t>(kind);
  const std::string unknown = fmt::format("code{}_", code);
  const KindName known = code < kNames.size() ? kNames.at(code) : KindName{unknown, 0};
  std::string text(known.stem);
  if (known.bits != bits) text += std::to_string(bits);
  if (lanes != 1) text += fmt::format("_x{}", lanes);
  return padded ? text + "_padded" : text;
}

DType DType::parse(std::string_view name) {
  DType type;
  std::string_view rest = name;
  if (constexpr std::string_view kPadded = "_padded"; rest.ends_with(kPadded)) {
    type.padded = true;
    rest.remove_suffix(kPadded.size());
  }
  if (const std::size_t mark = rest.rfind("_x"); mark != std::string_view::npos) {
    type.lanes = positive<std::uint16_t>(rest.substr(mark + 2)).value_or(0);
    rest = rest.substr(0, mark);
  }
  for (std::size_t code = 0; code < kNames.size(); ++code) {
    const auto [stem, implied] = kNames.at(code);
    if (!rest.starts_with(stem)) continue;
    type.kind = static_cast<Kind>(code);
    type.bits = rest == stem ? implied : positive<std::uint8_t>(rest.substr(stem.size())).value_or(0);
    if (type.bits != 0 && type.lanes != 0) return type;
  }
  detail::fail(ErrorCode::Unsupported, "{} is not an element type; names look like float32, int64, bfloat16 or bool",
               detail::in_quotes(name));
}

}  // namespace gpuferry
