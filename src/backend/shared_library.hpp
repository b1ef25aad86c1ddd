#pragma once

#include <dlfcn.h>

#include "core/fail.hpp"

namespace gpuferry::detail {

/// A driver's library, loaded at run time and never unloaded.
class SharedLibrary {
 public:
  /// Throws `DeviceUnavailable`, saying that `what` is missing.
  SharedLibrary(const char* file, const char* what) : file_(file), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    // Glibc keeps the message for each thread.
    if (handle_ == nullptr) fail(ErrorCode::DeviceUnavailable, "{} is not installed ({})", what, dlerror());
  }

  /// Leaves `function` null if the library lacks it.
  template <class Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
  }

  template <class Function>
  void require(Function*& function, const char* name) const {
    find(function, name);
    if (function == nullptr) fail(ErrorCode::DeviceUnavailable, "{} is too old: it lacks {}", file_, name);
  }

 private:
  const char* file_;
  void* handle_;
};

}  // namespace gpuferry::detail
