#include "memory/stream_pool.hpp"

#include <algorithm>

#include "core/process.hpp"

namespace gpuferry::detail {

StreamPool::Lease::~Lease() {
  if (pool_ != nullptr && process_is_usable()) pool_->give_back(stream_);
}

StreamPool::~StreamPool() {
  for (const Entry& entry : entries_) context_->release_stream(entry.stream);
}

StreamPool::Lease StreamPool::take() {
  Lease lease;
  std::unique_lock lock(mutex_);
  const auto found =
      std::find_if(entries_.rbegin(), entries_.rend(), [](const Entry& entry) { return entry.idle.has_ended(); });
  if (found != entries_.rend()) {
    lease.stream_ = found->stream;
    entries_.erase(std::prev(found.base()));
  } else {
    lock.unlock();
    lease.stream_ = context_->create_stream(is_for_transfers_);
  }
  lease.pool_ = this;
  return lease;
}

void StreamPool::give_back(NativeStream stream) noexcept {
  constexpr std::size_t kMostStreams = 32;
  try {
    Entry entry{stream, is_for_transfers_ ? DriverEvent() : context_->record_if_busy(stream)};
    const std::scoped_lock lock(mutex_);
    if (entries_.size() < kMostStreams) {
      entries_.push_back(std::move(entry));
      return;
    }
  } catch (const std::exception&) {  // A stream that cannot be pooled is destroyed.
  }
  context_->release_stream(stream);
}

}  // namespace gpuferry::detail
