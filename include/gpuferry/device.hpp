#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpuferry/device_info.hpp"
#include "gpuferry/export.h"
#include "gpuferry/wait.hpp"

namespace gpuferry {

namespace detail {
class DeviceState;
}

/// The memory that gpuferry holds for one device, in bytes.
struct MemoryStats {
  std::size_t in_use = 0;        ///< Device memory that live data occupies.
  std::size_t cached = 0;        ///< Device memory kept for reuse; `trim` gives it back.
  std::size_t host_cached = 0;   ///< Host memory of dropped downloads, kept for reuse; `trim` gives it back.
  std::size_t staging = 0;       ///< The pinned ring.
  std::size_t pinned = 0;        ///< All pinned memory of this process, for every device.
  std::size_t pinned_limit = 0;  ///< The budget for `pinned`.
};

/// One context on one device, with its pools and its ring. Copies are cheap and refer to the same context.
///
/// The context opens on first use. Devices found by name stay open until the process ends.
class GPUFERRY_API Device {
 public:
  /// The default device: `GPUFERRY_DEVICE`, else the first of CUDA, an OpenCL GPU, any OpenCL device, `cpu`.
  Device();

  /// "cuda", "cuda:1", "opencl:0" or "cpu", in any letter case. Throws `InvalidArgument` for a malformed name, and
  /// `DeviceUnavailable`, with the reason, for a device that is absent.
  explicit Device(std::string_view name);

  Device(Backend backend, int index);

  /// Host memory. It holds and moves data, and runs no kernels.
  static const Device& cpu();

  /// Works inside the caller's `CUcontext`, which must outlive this device and all data on it. Before destroying
  /// it, finish its transfers, drop that data, call `drain`, and drop the device. While a context is adopted, adopting
  /// it again gives the same device.
  static Device adopt_cuda(void* context);

  /// Works inside the caller's `cl_context`, on its `cl_device_id`. Retains the context.
  static Device adopt_opencl(void* context, void* device);

  [[nodiscard]] const DeviceInfo& info() const noexcept;
  [[nodiscard]] const std::string& name() const noexcept { return info().name; }
  [[nodiscard]] Backend backend() const noexcept { return info().backend; }
  [[nodiscard]] bool is_cpu() const noexcept { return backend() == Backend::Cpu; }

  /// The `CUcontext` or `cl_context`; null for `cpu`. Opens the device.
  [[nodiscard]] void* native_context() const;

  /// The `cl_device_id`; null on other back ends. Opens the device.
  [[nodiscard]] void* native_device() const;

  /// Calls `body` on this thread with the CUDA context current, and then restores the one that was current before.
  /// Opens the device. What `body` throws passes through unchanged.
  void run(const std::function<void()>& body) const;

  [[nodiscard]] MemoryStats memory_stats() const;

  /// Gives back the cached memory that no stream still uses. Waits for no stream.
  void trim() const;

  /// Waits for all work in a CUDA context, and then trims, which releases all that was dropped while in use. Throws
  /// `Unsupported` while a kernel may be waiting for the host. If other threads go on dropping data, it returns after
  /// about 5 seconds of releasing it.
  void drain(Timeout timeout = {}) const;

  friend bool operator==(const Device&, const Device&) = default;

  /// For the library's own use.
  explicit Device(std::shared_ptr<detail::DeviceState> state) noexcept : state_(std::move(state)) {}
  [[nodiscard]] detail::DeviceState& state() const noexcept { return *state_; }

 private:
  std::shared_ptr<detail::DeviceState> state_;
};

/// Every device of this machine: CUDA, then OpenCL, then `cpu`. Loads the drivers, and opens no context.
GPUFERRY_API std::vector<Device> devices();

/// The same OpenCL devices, of one platform, in one new context: there the driver copies between them. The results are
/// other `Device`s than the arguments, with pools of their own, and the context lasts as long as they do.
GPUFERRY_API std::vector<Device> share_context(std::span<const Device> members);

/// Every back end, with the reason for each one that has no device.
GPUFERRY_API std::vector<BackendStatus> backends();

}  // namespace gpuferry
