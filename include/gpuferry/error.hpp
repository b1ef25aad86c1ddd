#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "gpuferry/export.h"

namespace gpuferry {

/// The kind of a failure. The numbers are stable.
enum class ErrorCode : std::uint8_t {
  InvalidArgument = 1,    ///< The call itself is wrong.
  InvalidData = 2,        ///< A structure or file breaks its format.
  Unsupported = 3,        ///< Valid, but this type, device or build cannot do it.
  DeviceUnavailable = 4,  ///< The device is absent, or cannot be used in this process.
  OutOfMemory = 5,
  Driver = 6,  ///< The CUDA or OpenCL driver reported a failure.
  Io = 7,
  TimedOut = 8,
  Cancelled = 9,
};

/// What every call throws. The message names the operation, the device and the offending value.
class GPUFERRY_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace gpuferry
