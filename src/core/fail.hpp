#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <new>
#include <string>
#include <string_view>

#include "gpuferry/error.hpp"

namespace gpuferry::detail {

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

/// Throws an `Error` that gives the cause. `in_operation` adds the operation and the device.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

/// Rethrows the exception being handled: ours and `bad_alloc` as "to_device(cuda:0): <cause>", any other unchanged.
[[noreturn]] void rethrow_in(std::string_view operation, std::string_view device);

/// Runs the body of a public call.
template <class Body>
decltype(auto) in_operation(std::string_view operation, std::string_view device, const Body& body) {
  try {
    return body();
  } catch (const std::exception&) {
    rethrow_in(operation, device);
  }
}

/// "512 B", "1.50 MiB".
std::string format_bytes(std::uint64_t bytes);

/// A name from a user's data, in quotes, with control characters and invalid UTF-8 escaped, and cut if very long.
std::string in_quotes(std::string_view name);

}  // namespace gpuferry::detail
