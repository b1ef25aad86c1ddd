#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "backend/context.hpp"

namespace gpuferry::detail {

/// Streams of our own, each lent to one user at a time, and only when it has no work.
class StreamPool {
 public:
  class Lease {
   public:
    Lease() = default;
    ~Lease();
    Lease(Lease&& other) noexcept : pool_(std::exchange(other.pool_, nullptr)), stream_(other.stream_) {}
    Lease& operator=(Lease&& other) noexcept {
      std::swap(pool_, other.pool_);
      std::swap(stream_, other.stream_);
      return *this;
    }

    explicit operator bool() const noexcept { return pool_ != nullptr; }
    [[nodiscard]] NativeStream get() const noexcept { return stream_; }

   private:
    friend class StreamPool;
    StreamPool* pool_ = nullptr;
    NativeStream stream_ = nullptr;
  };

  /// A transfer promises that its stream has no work when its lease ends; a user does not.
  StreamPool(Context& context, bool is_for_transfers) noexcept
      : context_(&context), is_for_transfers_(is_for_transfers) {}
  ~StreamPool();
  StreamPool(const StreamPool&) = delete;
  StreamPool& operator=(const StreamPool&) = delete;

  Lease take();

 private:
  struct Entry {
    NativeStream stream;
    DriverEvent idle;
  };

  void give_back(NativeStream stream) noexcept;

  Context* context_;
  bool is_for_transfers_;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace gpuferry::detail
