#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "gpuferry/kernel/progress.h"
#include "gpuferry/live.hpp"

namespace gpuferry {

struct ProgressOptions {
  /// What the count will come to, if that is known. Kernels then report it only about a thousand times.
  std::optional<std::uint64_t> total{};
  /// Draws a bar with this label on standard error, if that is a terminal.
  std::optional<std::string> bar{};
  /// Gets the count when it has grown, on a thread of its own: at most 20 times a second, and once at the end.
  /// If it throws, the run is cancelled and `finish` rethrows.
  std::function<void(std::uint64_t count)> on_change{};
  LiveOptions live{};
};

/// A count that running kernels add to, and a way to stop them: after `abort`, or when `finish` is interrupted or
/// times out, `gf_cancelled` is true. Each run counts from zero.
class GPUFERRY_API Progress : public LiveObject {
 public:
  /// Throws `Unsupported` on a device whose kernels cannot share memory with the host.
  explicit Progress(const Device& device, const ProgressOptions& options = {});

  /// Never waits. While kernels run it may lag, and never falls; after `finish` it is exact.
  [[nodiscard]] std::uint64_t count() const;

  /// For a CUDA launch of your own. Makes it live, and is valid until `finish`.
  [[nodiscard]] gf_progress counter() const { return start_for_own_launch().as<gf_progress>(); }
};

}  // namespace gpuferry
