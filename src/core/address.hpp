#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuferry::detail {

/// A place in host or device memory. `base` is a pointer on the host and on CUDA, and a `cl_mem` on OpenCL.
/// Addresses with the same base lie in one allocation, so the bytes between them can be read too.
struct Address {
  void* base = nullptr;
  std::size_t offset = 0;

  static Address of(const void* pointer) noexcept { return {const_cast<void*>(pointer), 0}; }

  /// Not for OpenCL. The sum wraps, so an offset can stand for a step backwards.
  [[nodiscard]] std::byte* pointer() const noexcept {
    return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(base) + offset);
  }

  friend Address operator+(Address address, std::size_t bytes) noexcept {
    return {address.base, address.offset + bytes};
  }
  friend bool operator==(Address, Address) = default;
};

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  [[nodiscard]] std::size_t size() const noexcept { return end - begin; }
};

}  // namespace gpuferry::detail
