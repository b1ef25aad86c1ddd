#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "gpuferry/kernel/caller.h"
#include "gpuferry/live.hpp"
#include "gpuferry/record_type.hpp"

#ifdef __CUDACC__
#include "gpuferry/kernel/call.h"
#endif

namespace gpuferry {

struct HostFunctionOptions {
  /// How many threads poll, and so how many calls of the handler may run at once.
  std::size_t threads = 1;
  LiveOptions live{};
};

/// A host function whose types are known only at run time. Most programs want `HostFunction`.
class GPUFERRY_API AnyHostFunction : public LiveObject {
 public:
  /// The most bytes of arguments, and of a result. Larger data travels as a byte string.
  static constexpr std::size_t kLargestValue = 256;

  /// Answers `count` calls. Their arguments and results are dense arrays, aligned to 64 bytes; results start as zeros.
  using ValueHandler = std::function<void(std::size_t count, const std::byte* arguments, std::byte* results)>;
  using StringHandler = std::function<std::string(std::string_view request)>;

  struct Values {
    std::size_t argument_size = 0;
    std::size_t result_size = 0;
    /// Whether the handler gets all waiting calls at once, or one at a time.
    bool is_batched = false;
  };

  /// Throws `Unsupported` where a running kernel cannot reach the host.
  AnyHostFunction(const Device& device, const Values& values, ValueHandler handler,
                  const HostFunctionOptions& options = {});
  AnyHostFunction(const Device& device, StringHandler handler, const HostFunctionOptions& options = {});

  /// The parameter for a CUDA kernel that you launch yourself. It starts the polling, and is valid until `finish`.
  [[nodiscard]] gf_caller caller() const { return start_for_own_launch().as<gf_caller>(); }
};

template <class Signature>
class HostFunction;

/// A function that threads of a running kernel can call: see kernel/call.h.
///
/// The handler runs on a thread of ours. If it throws, that call gets `GF_FAILED`, later calls are still served, and
/// `finish` rethrows the first exception.
template <class Result, class... Arguments>
class HostFunction<Result(Arguments...)> : public AnyHostFunction {
  static_assert((Record<Arguments> && ...) && (Record<Result> || std::is_void_v<Result>),
                "arguments and results are numbers or plain structs, passed by value");
  static_assert(!(std::is_same_v<Arguments, std::string_view> || ...),
                "a function of byte strings is std::string(std::string_view) or void(std::string_view)");

  static constexpr std::size_t kArgumentSize = detail::argument_offset<Arguments...>(sizeof...(Arguments));
  static constexpr std::size_t kResultSize = detail::kResultSize<Result>;
  static_assert(kArgumentSize <= kLargestValue && kResultSize <= kLargestValue, "pass large data as a byte string");

 public:
  template <class Handler>
    requires std::is_invocable_r_v<Result, Handler&, const Arguments&...>
  HostFunction(const Device& device, Handler handler, const HostFunctionOptions& options = {})
      : AnyHostFunction(
            device, {kArgumentSize, kResultSize, false},
            [held = std::make_shared<Handler>(std::move(handler))](std::size_t /*count*/, const std::byte* arguments,
                                                                   std::byte* result) {
              answer(*held, arguments, result, std::index_sequence_for<Arguments...>());
            },
            options) {}

  /// A function of one argument whose handler gets all the calls that wait for its thread, as
  /// `(std::span<const Argument>, std::span<Result>)`, or the first alone if there is no result. If it throws, they
  /// all fail.
  template <class Handler>
    requires(sizeof...(Arguments) == 1)
  static HostFunction batched(const Device& device, Handler handler, const HostFunctionOptions& options = {}) {
    const auto answer_all = [held = std::make_shared<Handler>(std::move(handler))](
                                std::size_t count, const std::byte* arguments, [[maybe_unused]] std::byte* results) {
      if constexpr (std::is_void_v<Result>) {
        (*held)(std::span(reinterpret_cast<const Arguments*>(arguments), count)...);
      } else {
        (*held)(std::span(reinterpret_cast<const Arguments*>(arguments), count)...,
                std::span(reinterpret_cast<Result*>(results), count));
      }
    };
    return HostFunction(AnyHostFunction(device, {kArgumentSize, kResultSize, true}, answer_all, options));
  }

  /// See `AnyHostFunction::caller`.
  [[nodiscard]] Caller<Result(Arguments...)> caller() const { return {AnyHostFunction::caller()}; }

 private:
  explicit HostFunction(AnyHostFunction function) : AnyHostFunction(std::move(function)) {}

  template <class Handler, std::size_t... Index>
  static void answer(Handler& handler, [[maybe_unused]] const std::byte* arguments, [[maybe_unused]] std::byte* result,
                     std::index_sequence<Index...> /*indices*/) {
    const auto call = [&] {
      return handler(*reinterpret_cast<const Arguments*>(arguments + detail::argument_offset<Arguments...>(Index))...);
    };
    if constexpr (std::is_void_v<Result>) {
      call();
    } else {
      const Result value = call();
      std::memcpy(result, &value, sizeof value);
    }
  }
};

/// A function from a byte string of any length to another, for `gf_call_bytes`. The request dies with the call.
template <>
class HostFunction<std::string(std::string_view)> : public AnyHostFunction {
 public:
  HostFunction(const Device& device, StringHandler handler, const HostFunctionOptions& options = {})
      : AnyHostFunction(device, std::move(handler), options) {}
};

/// The same with an empty reply, for `gf_post_bytes`.
template <>
class HostFunction<void(std::string_view)> : public AnyHostFunction {
 public:
  template <std::invocable<std::string_view> Handler>
  HostFunction(const Device& device, Handler handler, const HostFunctionOptions& options = {})
      : AnyHostFunction(
            device,
            [held = std::make_shared<Handler>(std::move(handler))](std::string_view request) {
              (*held)(request);
              return std::string();
            },
            options) {}
};

}  // namespace gpuferry
