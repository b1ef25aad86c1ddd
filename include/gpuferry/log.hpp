#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "gpuferry/channel.hpp"
#include "gpuferry/kernel/log.h"

namespace gpuferry {

/// A channel of the messages that kernels write with `gf_log`. None is lost, and one thread's keep their order.
class GPUFERRY_API Log : public RawChannel {
 public:
  using Sink = std::function<void(std::string_view message)>;

  /// Calls `sink` with each formatted message, on a thread of its own. Without one, each is a line on standard error.
  explicit Log(const Device& device, Sink sink = {}, const ChannelOptions& options = {.capacity = 1U << 20U});

  /// For a CUDA launch of your own. Makes the log live, and is valid until `finish`.
  [[nodiscard]] gf_writer writer() const { return raw_writer(); }
};

/// The text of one byte string that `gf_log` pushed, by the rules of `std::format`. Where the format does not suit the
/// values, it is followed by them and by the reason. Throws `InvalidData` for any other string.
GPUFERRY_API std::string format_log_message(std::string_view bytes);

}  // namespace gpuferry
