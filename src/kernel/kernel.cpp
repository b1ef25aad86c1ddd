#include "gpuferry/kernel.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "backend/source_text.hpp"
#include "core/deadline.hpp"
#include "core/detached.hpp"
#include "core/fail.hpp"
#include "core/handler.hpp"
#include "kernel/arguments.hpp"
#include "kernel/disk_cache.hpp"
#include "kernel/headers.hpp"
#include "kernel/kernel_state.hpp"
#include "memory/device_state.hpp"
#include "memory/held_owner.hpp"
#include "memory/stream_state.hpp"

namespace gpuferry {
namespace detail {

bool KernelState::has_ended() const noexcept { return !device.state().if_open()->context->is_live(); }

namespace {

/// The ends of the kernels that were launched with live objects. Held weakly, since an event keeps its device open.
class LiveKernels {
 public:
  void add(const std::shared_ptr<const Event>& end) {
    const std::scoped_lock lock(mutex_);
    if (ends_.size() == ends_.capacity()) std::erase_if(ends_, [](const auto& other) { return other.expired(); });
    ends_.push_back(end);
  }

  [[nodiscard]] bool any_runs_on(const Device& device) {
    std::unique_lock lock(mutex_);
    const auto ends = ends_;
    lock.unlock();
    return std::ranges::any_of(ends, [&](const auto& weak) {
      const auto end = weak.lock();
      return end && end->device() == device && !end->done();
    });
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<const Event>> ends_;
};

LiveKernels& live_kernels() {
  static auto* const instance = new LiveKernels;
  return *instance;
}

/// A driver may hold a load, and every other thread's calls, until the running kernels end. One that waits for input
/// from this thread never would.
void refuse_beside_live_kernels(const Device& device) {
  Context& context = *device.state().open().context;
  if (!context.is_live()) return;
  // On CUDA the user's own launches count too.
  if (!live_kernels().any_runs_on(device) && ends_promptly(std::array{context.record_all()})) return;
  fail(ErrorCode::Unsupported,
       "loading a kernel could wait for the running one that waits for the host: make each Kernel before launching "
       "with a host function, channel, feed, log or progress counter, or after finish");
}

/// The memory of a launch's handles, until its kernel has ended.
class HeldHandles final : public Detachable {
 public:
  HeldHandles(Event end, std::span<const KernelHandle* const> handles)
      : end_(std::make_shared<const Event>(std::move(end))) {
    live_kernels().add(end_);
    for (const KernelHandle* handle : handles) owners_.push_back(handle->owner);
  }

  [[nodiscard]] bool has_ended() const noexcept override {
    try {
      return end_->done();
    } catch (const std::exception&) {
      return true;
    }
  }
  void cancel() noexcept override {}

 private:
  std::shared_ptr<const Event> end_;
  std::vector<std::shared_ptr<const void>> owners_;
};

/// The end of a kernel that was just queued. If the driver has no event to give, the kernel still runs, so the memory
/// of its handles stays until the stream can be marked.
Event mark_end(const Stream& stream, std::span<const KernelHandle* const> handles) {
  try {
    return stream.record();
  } catch (const Error&) {
    StreamSet users;
    users.add(stream);
    for (const KernelHandle* handle : handles) release_after(stream.device(), users, handle->owner);
    throw;
  }
}

/// A sweep asks about every kernel that is still queued, so one at each launch would make a long queue quadratic.
void release_now_and_then() {
  static std::atomic<Clock::time_point> next;
  if (Clock::now() < next.load(std::memory_order_relaxed)) return;
  release_detached();
  next.store(Clock::now() + std::chrono::milliseconds(10), std::memory_order_relaxed);
}

void check_source(const Source& source) {
  if (source.entry.empty()) fail(ErrorCode::InvalidArgument, "the kernel's name is empty");
  const auto check = [](const char* what, std::string_view text, std::string_view forbidden) {
    const std::size_t at = std::min(text.find('\0'), text.find_first_of(forbidden));
    if (at == std::string_view::npos) return;
    fail(ErrorCode::InvalidArgument, "{} has the character {} at byte {}", what, in_quotes(text.substr(at, 1)), at);
  };
  check("the source", source.text, "");
  check("the kernel's name", source.entry, "\r\n");
  check("the file name", source.file_name, "\r\n\"\\");
  if (source.file_name.find("?\?/") != std::string::npos) {
    fail(ErrorCode::InvalidArgument, "the file name has the trigraph ?\?/, which OpenCL C reads as a backslash");
  }
  if (source.file_name.empty()) fail(ErrorCode::InvalidArgument, "the file name is empty");
  for (const std::string& flag : source.flags) check("a flag", flag, "\r\n");
}

Compiled find_or_compile(KernelState& state, const Source& source, bool may_cache) {
  const auto compiler = open_compiler(state.device.info(), *state.device.state().open().context);
  const DiskCache cache = may_cache && !reads_own_files(source) ? DiskCache::from_environment() : DiskCache("", 0);
  const std::string key = cache_key(compiler->identity(), source);
  if (std::optional<Compiled> cached = cache.find(key)) {
    try {
      state.loaded = compiler->load(*cached);
      state.from_cache = true;
      return std::move(*cached);
    } catch (const Error&) {  // A driver may change without changing its version.
    }
  }
  Compiled compiled = compiler->compile(source);
  state.loaded = compiler->load(compiled);
  cache.store(key, compiled);
  return compiled;
}

void launch(const KernelState& state, const Launch& how, std::span<const KernelArgument> arguments) {
  state.device.state().open();  // It throws in a forked child.
  refuse_in_handler("launch a kernel");
  const Stream& stream = how.stream ? *how.stream : state.stream;
  if (stream.device() != state.device) fail(ErrorCode::InvalidArgument, "the stream is of {}", stream.device().name());
  const Geometry geometry = geometry_of(how, state.limits);
  if (state.device.backend() == Backend::OpenCL) {
    const auto locals = std::ranges::count(state.parameters, Parameter::Kind::Local, &Parameter::kind);
    if (locals != static_cast<int>(how.shared_bytes != 0)) {
      fail(ErrorCode::InvalidArgument, "shared_bytes is {}, and sizes one __local pointer parameter; the kernel has {}",
           how.shared_bytes, locals);
    }
  }
  BoundArguments bound = bind_arguments(state.device, state.parameters, arguments);
  if (std::ranges::count(geometry.grid, 0U) != 0) return;

  for (const Tensor& tensor : bound.tensors) tensor.record_stream(stream);
  for (const KernelHandle* handle : bound.handles) {
    if (handle->before_launch) handle->before_launch(stream);
  }
  state.loaded->launch(stream.native(), geometry, bound.values);
  const auto awaits_end = [](const KernelHandle* handle) { return handle->owner || handle->after_launch; };
  if (std::ranges::any_of(bound.handles, awaits_end)) {
    const Event end = mark_end(stream, bound.handles);
    detach(std::make_unique<HeldHandles>(end, bound.handles));
    for (const KernelHandle* handle : bound.handles) {
      if (handle->after_launch) handle->after_launch(stream, end);
    }
  }
  release_now_and_then();
}

}  // namespace

std::shared_ptr<const KernelState> load_kernel(const Device& device, std::string_view source, std::string_view name,
                                               const KernelOptions& options) {
  refuse_in_handler("load a kernel");
  const Source whole{source, name, options.file_name, options.flags, device_headers()};
  check_source(whole);
  refuse_beside_live_kernels(device);
  std::shared_ptr<KernelState> state(new KernelState(device, name, default_stream(device)),
                                     [](auto* dropped) { detach(std::unique_ptr<Detachable>(dropped)); });
  Compiled compiled = find_or_compile(*state, whole, options.cache);
  state->log = std::move(compiled.log);
  state->parameters = std::move(compiled.parameters);
  state->limits = state->loaded->limits();
  return state;
}

}  // namespace detail

Kernel::Kernel(const Device& device, std::string_view source, std::string_view name, const KernelOptions& options)
    : state_(detail::in_operation("Kernel", device.name(),
                                  [&] { return detail::load_kernel(device, source, name, options); })) {}

void Kernel::launch_with(const Launch& how, std::span<const KernelArgument> arguments) const {
  detail::in_operation(state_->operation, device().name(), [&] { detail::launch(*state_, how, arguments); });
}

const Device& Kernel::device() const noexcept { return state_->device; }
const std::string& Kernel::name() const noexcept { return state_->name; }
std::int64_t Kernel::max_block_size() const noexcept { return static_cast<std::int64_t>(state_->limits.threads); }
const std::string& Kernel::log() const noexcept { return state_->log; }
bool Kernel::from_cache() const noexcept { return state_->from_cache; }

Stream default_stream(const Device& device) {
  void* const native = detail::in_operation("default_stream", device.name(),
                                            [&] { return device.state().open().context->default_stream(); });
  if (device.backend() != Backend::OpenCL) return Stream::borrow(device, native);

  // Held weakly, since a stream keeps its device open. Whatever a kernel uses holds the queue as well.
  static std::mutex mutex;
  static auto& queues = *new std::map<const detail::DeviceState*, std::weak_ptr<detail::StreamState>>;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<detail::StreamState>& known = queues[&device.state()];
  if (auto alive = known.lock()) return Stream(std::move(alive));
  const auto made = std::make_shared<Stream>(device);
  const std::shared_ptr<detail::StreamState> state(made, &made->state());
  known = state;
  return Stream(state);
}

void add_nvrtc_folder(std::string folder) { detail::add_compiler_folder(std::move(folder)); }

}  // namespace gpuferry
