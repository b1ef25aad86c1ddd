#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

#include "backend/context.hpp"
#include "core/deadline.hpp"

namespace gpuferry::detail {

/// What a device's transfers learn for those that come after, about whether to compress.
struct LinkHistory {
  /// Seconds a byte, for plain uploads: on the link, and for one thread to stage it. Zero until measured.
  std::atomic<double> link_cost{0};
  std::atomic<double> copy_cost{0};
  /// When an upload of several chunks last ended. A chunk that was under way then has shared the link.
  std::atomic<Clock::time_point> last_upload_end{};
  /// Of compressible data that went plain because the decoder was not compiled.
  std::atomic<std::size_t> missed_bytes{0};
  /// After one that lost.
  std::atomic<int> uploads_to_skip{0};
  std::atomic<int> downloads_to_skip{0};
  std::atomic<bool> was_compressible{false};  ///< The last large upload.

  std::mutex scout_mutex;
  NativeStream scout_stream = nullptr;
  DriverEvent scout;  ///< After a kernel that touches nothing, and so need never be waited for.

  explicit LinkHistory(Context& context) noexcept : context_(&context) {}
  ~LinkHistory() {
    if (scout_stream != nullptr) context_->release_stream(scout_stream);
  }
  LinkHistory(const LinkHistory&) = delete;
  LinkHistory& operator=(const LinkHistory&) = delete;

 private:
  Context* context_;
};

}  // namespace gpuferry::detail
