#pragma once

#include <cstddef>

#include "backend/cuda/driver.hpp"

namespace gpuferry::detail::cuda {

/// Device memory by the virtual memory calls where the device has them, since `cuMemFree` waits for every running
/// kernel and they do not. The context must be current for each call.
class Allocator {
 public:
  explicit Allocator(CUdevice device);

  [[nodiscard]] std::size_t granule() const noexcept { return granule_; }

  /// 0 if the device has no room.
  [[nodiscard]] CUdeviceptr allocate(std::size_t size) const;
  void free(CUdeviceptr base, std::size_t size) const noexcept;

 private:
  CUresult map(CUdeviceptr& base, std::size_t size) const;

  const Driver* api_;
  CUmemAllocationProp properties_{};
  std::size_t granule_;
  bool is_virtual_;
};

}  // namespace gpuferry::detail::cuda
