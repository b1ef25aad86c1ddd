#pragma once

#include <string>

#include "backend/program.hpp"

namespace gpuferry::detail::cuda {

/// NVIDIA's run-time compiler. It needs no GPU.
class Nvrtc {
 public:
  /// Loads one whose code a driver of this major version runs. Throws `Unsupported`, saying where it looked.
  static const Nvrtc& get(int driver_major);

  /// Its version and its file.
  [[nodiscard]] const std::string& identity() const noexcept { return identity_; }

  /// Machine code for `chip` (90 for sm_90), or PTX if that is newer than this compiler.
  [[nodiscard]] Compiled compile(const Source& source, int chip) const;

 private:
  struct Api;

  explicit Nvrtc(int driver_major);

  std::shared_ptr<const Api> api_;
  std::string identity_;
  std::string include_flag_;  ///< For the toolkit's own headers, such as cuda_fp16.h. May be empty.
};

}  // namespace gpuferry::detail::cuda
