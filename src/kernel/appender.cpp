#include "gpuferry/appender.hpp"

#include <cstring>
#include <limits>
#include <mutex>

#include "core/fail.hpp"
#include "data/tensor_state.hpp"

namespace gpuferry {
namespace detail {
namespace {

constexpr std::int64_t kWord = 8;

/// The memory between one `clear` and the next. Kernels and tensors keep it, so nothing ever waits to reuse it.
struct Round {
  Tensor tally;
  Tensor records;
  std::int64_t capacity;

  void record_stream(const Stream& stream) const {
    tally.record_stream(stream);
    records.record_stream(stream);
  }
};

}  // namespace

class AppenderState {
 public:
  AppenderState(Device on, std::optional<RecordType> record_type)
      : device(std::move(on)), type(std::move(record_type)) {}

  [[nodiscard]] std::shared_ptr<const Round> round() const {
    const std::scoped_lock lock(mutex_);
    return round_;
  }

  void start(std::int64_t capacity) {
    if (capacity < 0 || capacity > std::numeric_limits<std::int64_t>::max() / item_bytes()) {
      fail(ErrorCode::InvalidArgument, "the capacity cannot be {}", capacity);
    }
    const std::array<std::byte, sizeof(gf_appender_tally)> zeros{};
    auto made =
        std::make_shared<const Round>(Round{to_device(Tensor::borrow(zeros), device),
                                            empty({capacity * item_bytes()}, dtype_of<std::byte>, device), capacity});
    const std::scoped_lock lock(mutex_);
    round_.swap(made);
  }

  /// What the capacity counts.
  [[nodiscard]] std::int64_t item_bytes() const { return type ? static_cast<std::int64_t>(type->size()) : 1; }

  [[nodiscard]] std::int64_t needed(const Round& round, Timeout timeout) const {
    gf_appender_tally tally{};
    to_host(round.tally, Tensor::borrow(std::as_writable_bytes(std::span(&tally, 1))), {.timeout = timeout});
    const auto describe = [](std::size_t size) {
      return size == 0 ? "byte strings" : fmt::format("records of {} bytes", size);
    };
    if (tally.status == GF_MISMATCH) {
      fail(ErrorCode::InvalidArgument, "it holds {}, and a kernel pushed {}", describe(type ? type->size() : 0),
           describe(tally.pushed_bytes));
    }
    if (tally.status != GF_OK) fail(ErrorCode::Unsupported, "a device without 64-bit atomics holds under 2^32 records");
    return static_cast<std::int64_t>(tally.units * (type ? 1 : kWord));
  }

  /// All that was pushed.
  [[nodiscard]] Tensor contents(Timeout timeout) const {
    const auto now = round();
    const std::int64_t count = needed(*now, timeout);
    if (count > now->capacity) {
      fail(ErrorCode::OutOfMemory,
           "it overflowed: the kernels need a capacity of {} {}, and it has {}; clear it with "
           "that capacity and run them again",
           count, type ? "records" : "bytes", now->capacity);
    }
    const TensorState& whole = now->records.state();
    if (type && !type->is_number())
      return make_tensor(whole.storage, whole.address, whole.dtype, {count, item_bytes()});
    return make_tensor(whole.storage, whole.address, type ? type->fields()[0].dtype : whole.dtype, {count});
  }

  const Device device;
  const std::optional<RecordType> type;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Round> round_;
};

}  // namespace detail

using detail::fail;
using detail::in_operation;

RawAppender::RawAppender(const Device& device, std::optional<RecordType> type, std::int64_t capacity)
    : state_(std::make_shared<detail::AppenderState>(device, std::move(type))) {
  in_operation("Appender", device.name(), [&] {
    if (device.is_cpu()) fail(ErrorCode::Unsupported, "cpu runs no kernels");
    state_->start(capacity);
  });
}

const Device& RawAppender::device() const noexcept { return state_->device; }
const std::optional<RecordType>& RawAppender::type() const noexcept { return state_->type; }
std::int64_t RawAppender::capacity() const { return state_->round()->capacity; }

std::int64_t RawAppender::needed(Timeout timeout) const {
  return in_operation("Appender::needed", device().name(), [&] { return state_->needed(*state_->round(), timeout); });
}

Tensor RawAppender::tensor(Timeout timeout) const {
  return in_operation("Appender", device().name(), [&] {
    if (!type()) fail(ErrorCode::InvalidArgument, "it holds byte strings, which `strings` reads");
    return state_->contents(timeout);
  });
}

Table RawAppender::table(Timeout timeout) const {
  const Tensor host = to_host(tensor(timeout), {.timeout = timeout});
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `tensor` has checked
  return type()->to_table({static_cast<const std::byte*>(host.data()), host.nbytes()});
}

std::vector<std::string> RawAppender::strings(Timeout timeout) const {
  return in_operation("Appender", device().name(), [&] {
    if (type()) fail(ErrorCode::InvalidArgument, "it holds records, not byte strings");
    const Tensor host = to_host(state_->contents(timeout), {.timeout = timeout});
    std::vector<std::string> all;
    for (std::string_view rest(static_cast<const char*>(host.data()), host.nbytes()); !rest.empty();) {
      std::uint64_t size = 0;
      std::memcpy(&size, rest.data(), sizeof size);
      rest.remove_prefix(sizeof size);
      if (size > rest.size())
        fail(ErrorCode::InvalidData, "a kernel has overwritten the size of string {}", all.size());
      all.emplace_back(rest.substr(0, size));
      rest.remove_prefix((size + detail::kWord - 1) / detail::kWord * detail::kWord);
    }
    return all;
  });
}

void RawAppender::clear(std::optional<std::int64_t> capacity) const {
  in_operation("Appender::clear", device().name(), [&] { state_->start(capacity.value_or(this->capacity())); });
}

KernelHandle RawAppender::kernel_handle() const {
  const auto round = state_->round();
  const auto& record = type();
  const auto units = static_cast<std::uint64_t>(record ? round->capacity : round->capacity / detail::kWord);
  // A block of the pool starts its OpenCL buffer; on CUDA a small upload may lie inside one.
  const auto place = [&](const Tensor& tensor) -> void* {
    const detail::Address address = tensor.state().address;
    return device().backend() == Backend::OpenCL ? address.base : address.pointer();
  };
  return {.device = device(),
          .type = "gf_appender",
          .shared_memory = place(round->tally),
          .device_memory = place(round->records),
          .constants = {units, record ? record->size() : 0, 0, GF_NEVER_LIVE},
          .before_launch = [round](const Stream& stream) { round->record_stream(stream); }};
}

KernelHandle RawAppender::handle_for(const Stream& stream) const {
  return in_operation("Appender::writer", device().name(), [&] {
    if (device().backend() != Backend::Cuda)
      fail(ErrorCode::Unsupported, "only CUDA takes a writer: use Kernel::launch");
    KernelHandle handle = kernel_handle();
    handle.before_launch(stream);
    return handle;
  });
}

}  // namespace gpuferry
