#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "gpuferry/dtype.hpp"
#include "gpuferry/export.h"
#include "gpuferry/table.hpp"

namespace gpuferry {

/// A type whose bytes mean the same on the host and in a kernel.
template <class T>
concept Record = std::is_trivially_copyable_v<T> && std::is_standard_layout_v<T> && !std::is_pointer_v<T>;

struct RecordField {
  std::string name;
  DType dtype;
  std::size_t offset = 0;
  std::size_t length = 0;  ///< The elements of an array; 0 for a single value.

  friend bool operator==(const RecordField&, const RecordField&) = default;
};

/// Describes a member, which is a number or an array of numbers: `field("score", &Match::score)`.
template <Record T, class Member>
  requires Element<std::remove_all_extents_t<Member>>
RecordField field(std::string name, Member T::* member) {
  using Item = std::remove_all_extents_t<Member>;
  static const T sample{};
  const auto offset = reinterpret_cast<const char*>(&(sample.*member)) - reinterpret_cast<const char*>(&sample);
  constexpr std::size_t kBytes = sizeof(Member);
  return {std::move(name), dtype_of<Item>, static_cast<std::size_t>(offset),
          std::is_array_v<Member> ? kBytes / sizeof(Item) : 0};
}

/// The layout of a fixed-size record. Fields are optional, and need not cover it.
class GPUFERRY_API RecordType {
 public:
  /// Throws `InvalidArgument` unless `alignment` is a power of two that divides a nonzero `size`, and the fields lie
  /// inside the record. Fields need distinct names, except that a record that is one number has one unnamed field.
  RecordType(std::size_t size, std::size_t alignment, std::vector<RecordField> fields = {});

  /// A record that is one number.
  explicit RecordType(DType dtype);

  /// `RecordType::of<Match>({field("left", &Match::left), field("right", &Match::right)})`.
  template <Record T>
  static RecordType of(std::vector<RecordField> fields = {}) {
    if constexpr (Element<T>) {
      if (fields.empty()) return RecordType(dtype_of<T>);
    }
    return {sizeof(T), alignof(T), std::move(fields)};
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }
  [[nodiscard]] const std::vector<RecordField>& fields() const noexcept { return fields_; }

  /// Whether the record is one number, whose type is that of the only field.
  [[nodiscard]] bool is_number() const noexcept { return fields_.size() == 1 && fields_[0].name.empty(); }

  /// Copies records into a host table with a column for each field; an array becomes a fixed-size list. Throws
  /// `InvalidArgument` without named fields or for a part of a record, and `Unsupported` for a type that Arrow lacks.
  [[nodiscard]] Table to_table(std::span<const std::byte> records) const;

  friend bool operator==(const RecordType&, const RecordType&) = default;

 private:
  std::size_t size_;
  std::size_t alignment_;
  std::vector<RecordField> fields_;
};

}  // namespace gpuferry
