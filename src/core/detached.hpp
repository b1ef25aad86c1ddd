#pragma once

#include <memory>

namespace gpuferry::detail {

/// Something that was dropped while a device still worked on it. Destroying it may run the user's deleters or block, so
/// no worker may do that: it waits in a list for a later call on one of the user's threads.
class Detachable {
 public:
  Detachable() = default;
  virtual ~Detachable() = default;
  Detachable(const Detachable&) = delete;
  Detachable& operator=(const Detachable&) = delete;

  [[nodiscard]] virtual bool has_ended() const noexcept = 0;

  /// Ends it early, and returns once it has ended.
  virtual void cancel() noexcept = 0;

 private:
  friend class DetachedList;
  Detachable* next_ = nullptr;
};

/// Destroys `work` now if it has ended, else in a later `release_detached`.
void detach(std::unique_ptr<Detachable> work) noexcept;

/// Destroys the detached work that has ended. Call it with no lock held.
void release_detached() noexcept;

void cancel_detached() noexcept;

}  // namespace gpuferry::detail
