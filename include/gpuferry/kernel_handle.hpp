#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "gpuferry/device.hpp"
#include "gpuferry/stream.hpp"

namespace gpuferry {

/// A host function, channel, feed or appender as `Kernel::launch` takes it. The kernel declares the parameter with
/// `GF_HANDLE(type, name)` and finds these fields in `name.handle`: see kernel/portable.h.
struct KernelHandle {
  Device device;
  /// The parameter's type in the kernel, such as "gf_appender". A launch refuses a parameter of another `gf_` type.
  std::string type{};

  /// Memory shared with the host: an address on CUDA, a `cl_mem` or an SVM pointer on OpenCL. May be null.
  void* shared_memory = nullptr;
  bool shared_is_svm = false;
  /// An address on CUDA, a `cl_mem` on OpenCL. May be null.
  void* device_memory = nullptr;
  std::array<std::uint64_t, 4> constants{};

  /// Keeps both blocks valid. A launch holds it until its kernel has ended, and drops it in some later call.
  std::shared_ptr<const void> owner{};

  /// Called once every argument has been accepted, just before the kernel is queued on the stream. May be empty.
  std::function<void(const Stream&)> before_launch{};
  /// Called once the kernel is queued, with an event that follows it. May be empty.
  std::function<void(const Stream&, const Event&)> after_launch{};

  /// The plain struct that a CUDA kernel takes by value.
  template <class Plain>
  [[nodiscard]] Plain as() const noexcept {
    return std::bit_cast<Plain>(std::array<std::uint64_t, 6>{reinterpret_cast<std::uintptr_t>(shared_memory),
                                                             reinterpret_cast<std::uintptr_t>(device_memory),
                                                             constants[0], constants[1], constants[2], constants[3]});
  }
};

/// An object that can itself be an argument of `Kernel::launch`.
template <class T>
concept HasKernelHandle = requires(T& object) {
  { object.kernel_handle() } -> std::convertible_to<KernelHandle>;
};

}  // namespace gpuferry
