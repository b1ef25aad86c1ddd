#pragma once

#include <cstdint>
#include <optional>

#include "gpuferry/stream.hpp"
#include "gpuferry/wait.hpp"

namespace gpuferry {

/// Whether bytes may be compressed on the link. No route compresses at present; `Never` is a promise that none will.
enum class Compress : std::uint8_t { Auto, Never };

struct TransferOptions {
  /// A source on this stream's device is read after the work already queued on it. Without a stream, a source is read
  /// after the streams that it was recorded on, and on CUDA the default stream. Host sources are read at once.
  std::optional<Stream> stream{};
  /// `to_device`: copy even what is already in the device's memory.
  bool copy = false;
  /// Tables and columns: join all batches into one. Throws `Unsupported` if the type's offsets or indices overflow.
  bool combine = false;
  /// Refuse, before any byte moves, a route that copies a byte more often than this.
  std::optional<int> max_copies{};
  Compress compress = Compress::Auto;
  /// For the blocking calls, which cancel the transfer when it expires.
  Timeout timeout{};
};

}  // namespace gpuferry
