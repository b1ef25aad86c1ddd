#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpuferry/export.h"
#include "gpuferry/kernel_argument.hpp"

namespace gpuferry {

namespace detail {
struct KernelState;
}

struct KernelOptions {
  /// For the compiler, one word each: "-DWIDTH=4". `-D` and `-I` mean the same on both back ends.
  std::vector<std::string> flags{};
  /// What compile errors call the source.
  std::string file_name = "kernel";
  /// Whether the compiled code is looked for on disk, and kept there.
  bool cache = true;
};

/// Sizes along up to three axes: `256` or `{16, 16}`.
struct Extent {
  constexpr Extent(std::int64_t x = 1, std::int64_t y = 1, std::int64_t z = 1) noexcept : sizes{x, y, z} {}

  std::array<std::int64_t, 3> sizes;
};

/// How a kernel runs. Give `threads` or `grid`.
struct Launch {
  /// At least this many threads, along one axis: the last block is filled up, so the kernel checks its own bounds.
  std::optional<std::int64_t> threads{};
  /// The number of blocks, or work groups. It needs `block`.
  std::optional<Extent> grid{};
  /// The threads in a block. With `threads`, the default is the least of 256, `threads` and the kernel's limit.
  std::optional<Extent> block{};
  /// Dynamic shared memory on CUDA; on OpenCL, the size of the kernel's one `__local` pointer parameter.
  std::size_t shared_bytes = 0;
  /// The default is `default_stream(device)`.
  std::optional<Stream> stream{};
};

/// A kernel compiled from source at run time, and loaded on one device. Copies refer to the same kernel. Thread-safe.
class GPUFERRY_API Kernel {
 public:
  /// Compiles CUDA C++ or OpenCL C, as the device needs; kernel/portable.h lets one source be both. The headers under
  /// gpuferry/kernel/ can be included with nothing installed. On CUDA `name` may name a template's instance.
  ///
  /// Throws `InvalidArgument` with the compiler's messages, and `Unsupported` on `cpu` or without NVRTC. Loading code
  /// can wait for running kernels, so it also throws `Unsupported` while one may be waiting for the host.
  Kernel(const Device& device, std::string_view source, std::string_view name, const KernelOptions& options = {});

  /// Queues the kernel and returns. Each tensor is given to `record_stream`, so a later `to_host` waits for the kernel,
  /// and the arguments and the kernel may be dropped at once. No threads is no work.
  ///
  /// Throws `InvalidArgument`, naming the argument, if one does not suit its parameter; then nothing was queued.
  template <class... Arguments>
  void launch(const Launch& how, Arguments&&... arguments) const {
    const std::array<KernelArgument, sizeof...(Arguments)> list{KernelArgument(std::forward<Arguments>(arguments))...};
    launch_with(how, list);
  }

  template <class... Arguments>
  void launch(std::int64_t threads, Arguments&&... arguments) const {
    launch(Launch{.threads = threads}, std::forward<Arguments>(arguments)...);
  }

  /// `launch`, with a list made at run time.
  void launch_with(const Launch& how, std::span<const KernelArgument> arguments) const;

  [[nodiscard]] const Device& device() const noexcept;
  [[nodiscard]] const std::string& name() const noexcept;
  /// The most threads in a block of this kernel.
  [[nodiscard]] std::int64_t max_block_size() const noexcept;
  /// The compiler's warnings.
  [[nodiscard]] const std::string& log() const noexcept;
  /// Whether the code came from the disk cache.
  [[nodiscard]] bool from_cache() const noexcept;

 private:
  std::shared_ptr<const detail::KernelState> state_;
};

/// Where kernels run when a launch names no stream: CUDA's default stream, or one queue for each OpenCL device.
GPUFERRY_API Stream default_stream(const Device& device);

/// Adds a place to look for NVRTC, after the library path and the CUDA toolkit.
GPUFERRY_API void add_nvrtc_folder(std::string folder);

}  // namespace gpuferry
