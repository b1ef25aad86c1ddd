#pragma once

#include <memory>

#include "gpuferry/device.hpp"
#include "gpuferry/export.h"
#include "gpuferry/wait.hpp"

namespace gpuferry {

namespace detail {
struct EventState;
struct StreamState;
}  // namespace detail

/// A point in a stream's work. Copies refer to the same event.
class GPUFERRY_API Event {
 public:
  /// Uses the caller's recorded `CUevent` or `cl_event`. `owner` must keep it valid, and is held as long as we are.
  static Event borrow(const Device& device, void* native, std::shared_ptr<const void> owner);

  /// Whether the work before it has finished. Never waits.
  [[nodiscard]] bool done() const;

  void wait(Timeout timeout = {}) const;

  /// The `CUevent` or `cl_event`; null on `cpu`.
  [[nodiscard]] void* native() const noexcept;
  [[nodiscard]] const Device& device() const noexcept;

  friend bool operator==(const Event&, const Event&) = default;

  /// For the library's own use.
  explicit Event(std::shared_ptr<detail::EventState> state) noexcept : state_(std::move(state)) {}

 private:
  std::shared_ptr<detail::EventState> state_;
};

/// An in-order queue of device work: a CUDA stream or an OpenCL command queue. Copies refer to the same queue.
class GPUFERRY_API Stream {
 public:
  /// A stream of our own, with no work on it. On CUDA it does not synchronise with the default stream.
  /// Streams are pooled, so making one is cheap.
  explicit Stream(const Device& device);

  /// Uses the caller's `CUstream` or `cl_command_queue`. On CUDA, null is the default stream.
  ///
  /// An OpenCL queue is retained. A CUDA stream cannot be, so give an `owner` that keeps it valid if you can. Without
  /// one it is touched only during calls that you pass it to, and memory that it used is reused only once all work
  /// then queued in the context has finished.
  static Stream borrow(const Device& device, void* native, std::shared_ptr<const void> owner = nullptr);

  /// Marks the work queued so far.
  [[nodiscard]] Event record() const;

  /// Makes later work on this stream wait for `event`. The host waits only if `event` is of another device.
  void wait(const Event& event) const;

  /// Waits for the work queued so far.
  void synchronize(Timeout timeout = {}) const;

  /// The `CUstream` or `cl_command_queue`; null on `cpu`.
  [[nodiscard]] void* native() const noexcept;
  [[nodiscard]] const Device& device() const noexcept;

  /// For the library's own use.
  explicit Stream(std::shared_ptr<detail::StreamState> state) noexcept : state_(std::move(state)) {}
  [[nodiscard]] detail::StreamState& state() const noexcept { return *state_; }

 private:
  std::shared_ptr<detail::StreamState> state_;
};

}  // namespace gpuferry
