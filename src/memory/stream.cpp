#include "core/deadline.hpp"
#include "core/fail.hpp"
#include "core/handler.hpp"
#include "core/process.hpp"
#include "memory/device_state.hpp"
#include "memory/stream_state.hpp"

namespace gpuferry {
namespace {

using detail::in_operation;

detail::Context& context_of(const Device& device) { return *device.state().open().context; }

}  // namespace

Event detail::share_event(const Device& device, DriverEvent event) {
  void* const native = event.native();
  return Event(std::make_shared<EventState>(EventState{device, native, std::move(event)}));
}

Event Event::borrow(const Device& device, void* native, std::shared_ptr<const void> owner) {
  return in_operation("Event::borrow", device.name(), [&] {
    if (native != nullptr) context_of(device).check_event(native);
    return Event(std::make_shared<detail::EventState>(detail::EventState{device, native, {}, std::move(owner)}));
  });
}

bool Event::done() const { return native() == nullptr || context_of(device()).is_done(native()); }

void Event::wait(Timeout timeout) const {
  in_operation("wait", device().name(), [&] {
    detail::Pacer pacer{detail::Deadline(timeout)};
    while (!done()) pacer.idle();
  });
}

void* Event::native() const noexcept { return state_->native; }
const Device& Event::device() const noexcept { return state_->device; }

Stream::Stream(const Device& device) {
  in_operation("Stream", device.name(), [&] {
    auto lease = std::make_shared<detail::StreamPool::Lease>(device.state().open().user_streams.take());
    state_ = std::make_shared<detail::StreamState>(detail::StreamState{device, lease->get(), lease});
  });
}

Stream Stream::borrow(const Device& device, void* native, std::shared_ptr<const void> owner) {
  return in_operation("Stream::borrow", device.name(), [&] {
    detail::Context& context = context_of(device);
    if (context.retain_stream(native)) {
      owner = std::shared_ptr<const void>(&context, [native](detail::Context* retainer) {
        if (detail::process_is_usable()) retainer->release_stream(native);
      });
    }
    return Stream(std::make_shared<detail::StreamState>(detail::StreamState{device, native, std::move(owner)}));
  });
}

Event Stream::record() const {
  return in_operation("record", device().name(),
                      [&] { return detail::share_event(device(), context_of(device()).record(native())); });
}

void Stream::wait(const Event& event) const {
  if (event.device() != device()) {
    event.wait();
  } else if (event.native() != nullptr) {
    in_operation("Stream::wait", device().name(), [&] { context_of(device()).wait(native(), event.native()); });
  }
}

void Stream::synchronize(Timeout timeout) const {
  in_operation("synchronize", device().name(), [] { detail::refuse_in_handler("wait for a stream"); });
  record().wait(timeout);
}

void* Stream::native() const noexcept { return state_->native; }
const Device& Stream::device() const noexcept { return state_->device; }

}  // namespace gpuferry
