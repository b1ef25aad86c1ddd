#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "gpuferry/column.hpp"
#include "gpuferry/kernel_handle.hpp"
#include "gpuferry/tensor.hpp"

namespace gpuferry {

/// One argument of a launch. It holds a copy of a value, or shares a tensor's memory.
class KernelArgument {
 public:
  /// A struct or a vector type, passed as it lies in memory.
  using Bytes = std::vector<std::byte>;
  /// A number is converted to its parameter's type. An integer must fit, and a fraction never becomes an integer.
  using Value = std::variant<std::nullptr_t, std::int64_t, std::uint64_t, double, Bytes, Tensor, Column, KernelHandle>;

  template <class T>
    requires(!std::is_same_v<std::remove_cvref_t<T>, KernelArgument>)
  explicit KernelArgument(T&& argument) : value_(convert(std::forward<T>(argument))) {}

  [[nodiscard]] const Value& value() const noexcept { return value_; }

 private:
  template <class T>
  static Value convert(T&& argument) {
    using Plain = std::remove_cvref_t<T>;
    if constexpr (HasKernelHandle<std::remove_reference_t<T>>) {
      return KernelHandle(argument.kernel_handle());
    } else if constexpr (std::is_enum_v<Plain>) {
      return convert(static_cast<std::underlying_type_t<Plain>>(argument));
    } else if constexpr (std::is_floating_point_v<Plain>) {
      return static_cast<double>(argument);
    } else if constexpr (std::is_integral_v<Plain>) {
      return static_cast<std::conditional_t<std::is_signed_v<Plain>, std::int64_t, std::uint64_t>>(argument);
    } else if constexpr (std::is_class_v<Plain> && std::is_trivially_copyable_v<Plain>) {
      Bytes bytes(sizeof(Plain));
      std::memcpy(bytes.data(), &argument, sizeof(Plain));
      return bytes;
    } else {
      static_assert(std::is_constructible_v<Value, T> && !std::is_pointer_v<std::decay_t<T>>,
                    "a kernel takes tensors, columns, numbers, plain structs and handles; for a pointer to device "
                    "memory, use Tensor::adopt");
      return Value(std::forward<T>(argument));
    }
  }

  Value value_;
};

}  // namespace gpuferry
