#include "gpuferry/live.hpp"

#include "core/fail.hpp"
#include "core/process.hpp"
#include "live/live_state.hpp"

namespace gpuferry {

using detail::fail;
using detail::in_operation;

LiveObject::~LiveObject() {
  if (!state_) return;
  if (detail::process_is_usable()) {
    state_->close();
  } else {
    // Its threads are gone or stuck, and its locks may be held, so it is left as it is.
    std::construct_at(&state_);
  }
}

LiveObject& LiveObject::operator=(LiveObject&& other) noexcept {
  if (this != &other) {
    const LiveObject earlier(std::move(*this));
    state_ = std::move(other.state_);
  }
  return *this;
}

detail::LiveState& LiveObject::state() const {
  if (!state_) fail(ErrorCode::InvalidArgument, "a host function, channel or feed was used after it was moved from");
  return *state_;
}

const Device& LiveObject::device() const { return state().device(); }
bool LiveObject::is_live() const { return state().is_live(); }
KernelHandle LiveObject::kernel_handle() const { return state().handle(); }

void LiveObject::abort() const {
  if (!detail::process_is_usable()) return;
  state().abort(std::make_exception_ptr(
      Error(ErrorCode::Cancelled, fmt::format("{}({}): it was aborted", state().shape().name, device().name()))));
}

KernelHandle LiveObject::start_for_own_launch() const {
  return in_operation(state().shape().name, device().name(), [&] {
    if (device().backend() != Backend::Cuda) {
      fail(ErrorCode::Unsupported, "only CUDA passes a handle as a plain struct; give the object to Kernel's launch");
    }
    state().start(true);
    return state().handle();
  });
}

void finish(const Stream& stream, std::span<const LiveObject* const> objects, Timeout timeout) {
  std::vector<detail::LiveState*> states;
  for (const LiveObject* object : objects) {
    if (object == nullptr) fail(ErrorCode::InvalidArgument, "finish({}): an object is null", stream.device().name());
    states.push_back(&object->state());
  }
  detail::LiveState::finish(stream, states, timeout);
}

void abort_live_objects() noexcept {
  if (detail::process_is_usable()) detail::LiveState::abort_all();
}

}  // namespace gpuferry
