#pragma once

#include <memory>

#include "gpuferry/stream.hpp"
#include "memory/stream_pool.hpp"

namespace gpuferry::detail {

struct StreamState {
  Device device;
  NativeStream native = nullptr;
  /// Holds what keeps `native` valid: our lease, a reference of the driver's, or the user's owner. May be empty.
  std::shared_ptr<const void> keeper{};
};

struct EventState {
  Device device;
  void* native = nullptr;
  DriverEvent owned{};
  std::shared_ptr<const void> owner{};
};

/// Makes an `Event` of one that was recorded on `device`.
Event share_event(const Device& device, DriverEvent event);

}  // namespace gpuferry::detail
