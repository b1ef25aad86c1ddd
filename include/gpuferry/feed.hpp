#pragma once

#include <cstddef>
#include <span>

#include "gpuferry/kernel/feed.h"
#include "gpuferry/live.hpp"
#include "gpuferry/record_type.hpp"

namespace gpuferry {

struct FeedOptions {
  /// The most pinned memory that it uses. Each waiting record takes four bytes more than its size.
  std::size_t capacity = std::size_t{4} << 20;
  /// Its `timeout` is how long a push waits while no kernel takes a record. A kernel may wait for a record for ever.
  LiveOptions live{};
};

/// A feed whose type of record is chosen at run time. `Feed<T>` describes it.
class GPUFERRY_API RawFeed : public LiveObject {
 public:
  RawFeed(const Device& device, const RecordType& type, const FeedOptions& options = {});

  /// As `Feed::push` and `Feed::try_push`, with the bytes of whole records.
  void push_raw(std::span<const std::byte> records, Timeout timeout = {}) const;
  [[nodiscard]] std::size_t try_push_raw(std::span<const std::byte> records) const;

  /// Marks the end of the stream: once the records are taken, a pop gives `GF_END`. Pushes fail until after `finish`.
  void close() const;

  /// The records pushed that kernels are not known to have taken. Exact after `finish`.
  [[nodiscard]] std::size_t pending() const;

  /// As `Feed::reader`.
  [[nodiscard]] gf_reader raw_reader() const { return start_for_own_launch().as<gf_reader>(); }
};

/// A stream of records from the host to running kernels. Each goes to exactly one thread.
///
/// Pass it to `Kernel::launch`, or `reader()` to a launch of your own. Records may be pushed before that. `finish`
/// closes the feed before it waits, and opens it again afterwards. Records that no kernel took then wait for the next
/// run, unless this one was aborted.
template <Record T>
class Feed : public RawFeed {
 public:
  /// Throws `Unsupported` on a device whose kernels cannot share memory with the host.
  explicit Feed(const Device& device, const FeedOptions& options = {})
      : RawFeed(device, RecordType(sizeof(T), alignof(T)), options) {}

  /// Copies the records in, and waits while the feed is full. Throws `TimedOut`, `Cancelled` if the run was aborted,
  /// and `InvalidArgument` if the feed is closed. The message says how many of the records went in.
  void push(std::span<const T> records, Timeout timeout = {}) const { push_raw(std::as_bytes(records), timeout); }
  void push(const T& record, Timeout timeout = {}) const { push(std::span(&record, 1), timeout); }

  /// Pushes as many as there is room for now, and returns how many that was.
  [[nodiscard]] std::size_t try_push(std::span<const T> records) const { return try_push_raw(std::as_bytes(records)); }

  /// For a CUDA launch of your own. Makes the feed live, and is valid until `finish`.
  [[nodiscard]] Reader<T> reader() const { return {raw_reader()}; }
};

}  // namespace gpuferry
