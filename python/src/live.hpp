#pragma once

#include <functional>
#include <memory>

#include "gpuferry/live.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

/// Binds `LiveObject`, `finish` and `HostFunction`. Call it before binding other kinds of `Live`.
void bind_live(nb::module_& module);
void bind_channels(nb::module_& module);

/// Python's `LiveObject`. It lets go of the GIL to destroy the object, since that waits for handlers.
class Live {
 public:
  explicit Live(std::shared_ptr<LiveObject> object) noexcept : object_(std::move(object)) {}
  ~Live();
  Live(const Live&) = delete;
  Live& operator=(const Live&) = delete;

  template <class Kind = LiveObject>
  [[nodiscard]] Kind& get() const noexcept {
    return static_cast<Kind&>(*object_);
  }

 private:
  std::shared_ptr<LiveObject> object_;
};

/// `as_integer`, which must not be negative.
std::size_t as_size(nb::handle value, const char* what);

LiveOptions as_live_options(nb::handle timeout, nb::handle heartbeat_timeout, nb::handle reserve);

/// A Python function of one argument that a serving thread can call.
///
/// The strong reference is in the `__dict__` of `owner`, where the collector sees it, so a function that refers back to
/// its owner does not leak. `function` must allow weak references.
class Handler {
 public:
  Handler(nb::handle owner, nb::handle function);

  /// Takes the GIL, and runs `use(function(make()))`. What that raises is thrown in a form that needs no GIL, and that
  /// turns back into the same exception when it reaches Python.
  void call(const std::function<nb::object()>& make, const std::function<void(nb::handle)>& use) const;

 private:
  std::shared_ptr<const void> keeper_;
  nb::handle reference_;
};

}  // namespace gpuferry::python
