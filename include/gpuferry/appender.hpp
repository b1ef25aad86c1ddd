#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "gpuferry/kernel/appender.h"
#include "gpuferry/kernel_handle.hpp"
#include "gpuferry/record_type.hpp"
#include "gpuferry/transfer.hpp"

namespace gpuferry {

namespace detail {
class AppenderState;
}

/// An appender whose type of record is chosen at run time. `Appender<T>` describes it.
///
/// The calls that read wait for the streams that it was launched on. Each but `needed` throws `OutOfMemory`, with the
/// capacity needed, after an overflow; and all throw `InvalidArgument` if a kernel pushed another type.
class GPUFERRY_API RawAppender {
 public:
  /// Without a `type` it holds byte strings. Throws `OutOfMemory`, and `Unsupported` on `cpu`.
  RawAppender(const Device& device, std::optional<RecordType> type, std::int64_t capacity);

  [[nodiscard]] const Device& device() const noexcept;
  [[nodiscard]] const std::optional<RecordType>& type() const noexcept;

  /// In records. For strings it is in bytes, and each takes 8 more than its size, rounded up to a multiple of 8.
  [[nodiscard]] std::int64_t capacity() const;

  /// The capacity that all pushes so far have asked for. More than `capacity()` is an overflow.
  [[nodiscard]] std::int64_t needed(Timeout timeout = {}) const;

  /// The records, where they lie on the device: numbers, or else one row of bytes each. Later pushes and `clear` leave
  /// the tensor as it is.
  [[nodiscard]] Tensor tensor(Timeout timeout = {}) const;

  /// The records as a host table. They need named fields.
  [[nodiscard]] Table table(Timeout timeout = {}) const;

  [[nodiscard]] std::vector<std::string> strings(Timeout timeout = {}) const;

  /// Starts again, empty, and with a new capacity if one is given. It does not wait for its kernels.
  void clear(std::optional<std::int64_t> capacity = {}) const;

  /// For `Kernel::launch`.
  [[nodiscard]] KernelHandle kernel_handle() const;

  /// For a CUDA launch of your own on `stream`. Valid until `clear`. Throws `Unsupported` on OpenCL.
  [[nodiscard]] KernelHandle handle_for(const Stream& stream) const;

 private:
  std::shared_ptr<detail::AppenderState> state_;
};

/// Device memory that kernels push records into, to be read after them. `Appender<std::string_view>` holds byte
/// strings.
///
/// It works on every GPU. Launches add to what is there, and one thread's records keep their order. Copies refer to
/// the same appender. Thread-safe.
template <Record T>
class Appender : public RawAppender {
  static constexpr bool kHasStrings = std::is_same_v<T, std::string_view>;

 public:
  /// With `fields`, the records convert to a table.
  Appender(const Device& device, std::int64_t capacity, std::vector<RecordField> fields = {})
      : RawAppender(device, kHasStrings ? std::nullopt : std::optional(RecordType::of<T>(std::move(fields))),
                    capacity) {}

  /// For a CUDA launch of your own on `stream`. Valid until `clear`.
  [[nodiscard]] auto writer(const Stream& stream) const {
    using Plain = std::conditional_t<kHasStrings, StringAppenderWriter, AppenderWriter<T>>;
    return Plain{handle_for(stream).template as<gf_appender>()};
  }

  /// The same for a `cudaStream_t`; null is the default stream.
  [[nodiscard]] auto writer(void* stream = nullptr) const { return writer(Stream::borrow(device(), stream)); }

  /// A copy of the records on the host.
  [[nodiscard]] std::vector<T> records(Timeout timeout = {}) const
    requires(!kHasStrings)
  {
    const Tensor source = tensor(timeout);
    std::vector<T> result(static_cast<std::size_t>(source.shape()[0]));
    to_host(source, Tensor::adopt(Device::cpu(), result.data(), source.dtype(), source.shape()), {.timeout = timeout});
    return result;
  }
};

}  // namespace gpuferry
