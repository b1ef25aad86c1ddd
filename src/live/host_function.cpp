#include "gpuferry/host_function.hpp"

#include "core/fail.hpp"
#include "live/call_server.hpp"
#include "live/live_state.hpp"

namespace gpuferry {
namespace detail {
namespace {

constexpr std::size_t kMostThreads = 64;

struct Handlers {
  AnyHostFunction::ValueHandler values;
  AnyHostFunction::StringHandler strings;
  bool is_batched = false;
};

/// The numbers of ports are primes, so that callers spread over them whatever the size of their blocks.
CallLayout layout_for(const Device& device, std::size_t argument_size, std::size_t result_size) {
  if (device.backend() == Backend::Cuda) return {argument_size, result_size, 251, 32};
  return {argument_size, result_size, device.info().is_gpu ? 2039U : 251U, 1};
}

class HostFunctionState final : public LiveState, private CallHandler {
 public:
  HostFunctionState(const Device& device, const CallLayout& layout, Handlers handlers,
                    const HostFunctionOptions& options)
      : LiveState(device,
                  {.name = "HostFunction",
                   .kernel_type = "gf_caller",
                   .shared_bytes = layout.shared_bytes(),
                   .device_bytes = layout.device_bytes(),
                   .threads = options.threads,
                   .constants = layout.constants()},
                  options.live),
        layout_(layout),
        handlers_(std::move(handlers)) {}

 private:
  bool serve(std::size_t thread) override { return servers_[thread].serve(); }

  void reset() override {
    std::memset(shared(), 0, layout_.shared_bytes());
    servers_.clear();
    for (std::size_t thread = 0; thread < shape().threads; ++thread) {
      servers_.emplace_back(layout_, handlers_.is_batched, shared(), thread, shape().threads,
                            static_cast<CallHandler&>(*this));
    }
  }

  gf_status answer(std::size_t count, const std::byte* arguments, std::byte* results) override {
    return guarded([&] { handlers_.values(count, arguments, results); });
  }

  gf_status answer(std::string_view request, std::string& reply) override {
    return guarded([&] { reply = handlers_.strings(request); });
  }

  template <class Call>
  gf_status guarded(const Call& call) {
    if (is_aborted()) return verdict();
    note_progress();
    try {
      call();
      return GF_OK;
    } catch (...) {
      record_error(std::current_exception());
      return GF_FAILED;
    }
  }

  CallLayout layout_;
  Handlers handlers_;
  std::vector<CallServer> servers_;
};

std::shared_ptr<LiveState> make_state(const Device& device, std::size_t argument_size, std::size_t result_size,
                                      Handlers handlers, const HostFunctionOptions& options) {
  return in_operation("HostFunction", device.name(), [&] {
    if (!handlers.values && !handlers.strings) fail(ErrorCode::InvalidArgument, "the handler is empty");
    if (options.threads < 1 || options.threads > kMostThreads) {
      fail(ErrorCode::InvalidArgument, "threads must be from 1 to {}, not {}", kMostThreads, options.threads);
    }
    if (handlers.values && std::max(argument_size, result_size) > AnyHostFunction::kLargestValue) {
      fail(ErrorCode::InvalidArgument,
           "the arguments take {} bytes and the result {}, and each may take {}; pass "
           "larger data as a byte string",
           argument_size, result_size, AnyHostFunction::kLargestValue);
    }
    return std::make_shared<HostFunctionState>(device, layout_for(device, argument_size, result_size),
                                               std::move(handlers), options);
  });
}

}  // namespace
}  // namespace detail

AnyHostFunction::AnyHostFunction(const Device& device, const Values& values, ValueHandler handler,
                                 const HostFunctionOptions& options)
    : LiveObject(detail::make_state(device, values.argument_size, values.result_size,
                                    {std::move(handler), {}, values.is_batched}, options)) {}

AnyHostFunction::AnyHostFunction(const Device& device, StringHandler handler, const HostFunctionOptions& options)
    : LiveObject(detail::make_state(device, GF_CALL_STRINGS, GF_CALL_STRINGS, {{}, std::move(handler)}, options)) {}

}  // namespace gpuferry
