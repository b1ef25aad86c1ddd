#include "data/table/export_array.hpp"

#include <array>
#include <cerrno>
#include <optional>
#include <string>
#include <type_traits>

#include "data/table/exported_tree.hpp"
#include "data/table/import_array.hpp"
#include "data/table/null_counts.hpp"

namespace gpuferry::detail {
namespace {

/// Stands in on the host for a missing buffer of an empty array, as consumers read its first offset.
alignas(64) constexpr std::array<std::int64_t, 8> kZeros{};

/// What the arrays of one batch point to. The vectors are reserved once, so their elements stay in place.
class Buffers {
 public:
  void open(const Frame& frame, std::span<const Node> batch) {
    storage_ = frame.storage;
    std::size_t data = 0;
    for (const Node& node : batch) data += node.num_data;
    pointers_.reserve(3 * batch.size() + data);
    sizes_.reserve(data);
    if (device().backend() == Backend::OpenCL) described_.reserve(3 * batch.size() + data);
    ready_ = storage_->ready();
    if (ready_) native_event_ = ready_->native();
  }

  void fill(Layout layout, const Node& node, std::span<const DataBuffer> data, ArrowArray& out) {
    const std::size_t start = pointers_.size();
    if (has_validity(layout)) pointers_.push_back(node.null_count != 0 ? pointer_to(node.validity) : nullptr);
    const std::int64_t count = buffer_count(layout) - (has_validity(layout) ? 1 : 0);
    if (count > 0) pointers_.push_back(pointer_to(node.first));
    if (layout == Layout::View) {
      const std::int64_t* sizes = data.empty() ? kZeros.data() : sizes_.data() + sizes_.size();
      for (const DataBuffer& buffer : data) {
        pointers_.push_back(pointer_to(buffer.address));
        sizes_.push_back(buffer.size);
      }
      pointers_.push_back(sizes);
    } else if (count > 1) {
      pointers_.push_back(pointer_to(node.second));
    }
    out.buffers = pointers_.data() + start;
    out.n_buffers = static_cast<std::int64_t>(pointers_.size() - start);
  }

  [[nodiscard]] const Device& device() const noexcept { return storage_->device(); }
  [[nodiscard]] void* sync_event() noexcept { return native_event_ != nullptr ? &native_event_ : nullptr; }

 private:
  const void* pointer_to(Address address) {
    if (address.base == nullptr) return device().is_cpu() ? kZeros.data() : nullptr;
    if (device().backend() != Backend::OpenCL) return address.pointer();
    described_.push_back({GPUFERRY_OPENCL_BUFFER_TAG, address.base, address.offset});
    return &described_.back();
  }

  StoragePtr storage_;
  std::optional<Event> ready_;
  void* native_event_ = nullptr;
  std::vector<const void*> pointers_;
  std::vector<std::int64_t> sizes_;
  std::vector<GpuferryOpenCLBuffer> described_;
};

using Tree = ExportedTree<ArrowArray, Buffers>;

ArrowDeviceType device_type(const Device& device) {
  if (device.is_cpu()) return ARROW_DEVICE_CPU;
  return device.backend() == Backend::Cuda ? ARROW_DEVICE_CUDA : ARROW_DEVICE_OPENCL;
}

/// A copy with every null count exact, whose addresses may go to the user.
Frame prepare(const Frame& frame) {
  Frame result = frame;
  std::vector<Rows> unknown;
  for (const Node& node : frame.nodes) {
    if (node.null_count == kUnknown) unknown.push_back(Rows::all(node));
  }
  const std::vector<std::int64_t> counts = count_nulls(frame.storage, unknown);
  for (std::size_t index = 0; index < counts.size(); ++index) {
    result.nodes[unknown[index].node - frame.nodes.data()].null_count = counts[index];
  }
  frame.storage->expose();
  return result;
}

ArrowDeviceArray export_batch(const Frame& frame, std::span<const Node> batch) {
  auto tree = std::make_unique<Tree>(batch.size());
  tree->payload.open(frame, batch);
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const Field& field = frame.schema->fields[index];
    const Node& node = batch[index];
    ArrowArray& array = tree->link(index, field, field.first_child);
    array.length = node.length;
    array.offset = node.offset;
    array.null_count = node.null_count;
    tree->payload.fill(field.layout, node, frame.data_of(node), array);
  }
  ArrowDeviceArray out{};
  out.device_type = device_type(frame.device());
  out.device_id = frame.device().is_cpu() ? -1 : frame.device().info().index;
  out.sync_event = tree->payload.sync_event();
  out.array = Tree::publish(std::move(tree));
  return out;
}

ArrowDeviceArray export_only_batch(const Frame& frame) {
  if (frame.num_batches() > 1) {
    fail(ErrorCode::InvalidArgument,
         "an array holds one batch, but the data has {}: export a stream, or join them with the combine option of "
         "to_device or to_host",
         frame.num_batches());
  }
  Frame prepared = prepare(frame);
  prepared.nodes.resize(frame.num_fields());
  return export_batch(prepared, prepared.nodes);
}

/// The private data of a stream. `Array` is what it gives.
template <class Stream, class Array>
class Cursor {
 public:
  explicit Cursor(Frame frame) : frame_(std::move(frame)) {}

  static Stream open(const Frame& frame) {
    Stream stream{};
    stream.get_schema = [](Stream* self, ArrowSchema* out) {
      return of(self).guarded([&] { export_schema(of(self).frame_.schema, 0, out); });
    };
    stream.get_next = [](Stream* self, Array* out) { return of(self).guarded([&] { *out = of(self).next(); }); };
    stream.get_last_error = [](Stream* self) { return of(self).error_; };
    stream.release = [](Stream* self) {
      std::default_delete<Cursor>()(&of(self));
      self->release = nullptr;
    };
    stream.private_data = std::make_unique<Cursor>(prepare(frame)).release();
    return stream;
  }

 private:
  static Cursor& of(Stream* stream) { return *static_cast<Cursor*>(stream->private_data); }

  Array next() {
    if (next_ == frame_.num_batches()) return {};
    const ArrowDeviceArray batch = export_batch(frame_, frame_.batch(next_));
    ++next_;
    if constexpr (std::is_same_v<Array, ArrowArray>) {
      return batch.array;
    } else {
      return batch;
    }
  }

  /// All that could fail otherwise was done when the stream was made.
  template <class Body>
  int guarded(const Body& body) noexcept {
    try {
      body();
      error_ = nullptr;
      return 0;
    } catch (const std::exception&) {
      error_ = "gpuferry ran out of host memory";
      return ENOMEM;
    }
  }

  Frame frame_;
  std::size_t next_ = 0;
  const char* error_ = nullptr;
};

template <class Out, class Make>
void exporting(const Frame& frame, Out* out, const Make& make) {
  in_operation("export_to", frame.device().name(), [&] {
    if (out == nullptr) fail(ErrorCode::InvalidArgument, "out is null");
    constexpr bool kHostOnly = std::is_same_v<Out, ArrowArray> || std::is_same_v<Out, ArrowArrayStream>;
    if (kHostOnly && !frame.device().is_cpu()) {
      fail(ErrorCode::InvalidArgument,
           "the data is on a device, and this Arrow interface gives host pointers: call to_host first, or use the C "
           "Device interface");
    }
    *out = make();
  });
}

}  // namespace

void export_frame(const Frame& frame, ArrowArray* out) {
  exporting(frame, out, [&] { return export_only_batch(frame).array; });
}

void export_frame(const Frame& frame, ArrowDeviceArray* out) {
  exporting(frame, out, [&] { return export_only_batch(frame); });
}

void export_frame(const Frame& frame, ArrowArrayStream* out) {
  exporting(frame, out, [&] { return Cursor<ArrowArrayStream, ArrowArray>::open(frame); });
}

void export_frame(const Frame& frame, ArrowDeviceArrayStream* out) {
  exporting(frame, out, [&] {
    ArrowDeviceArrayStream stream = Cursor<ArrowDeviceArrayStream, ArrowDeviceArray>::open(frame);
    stream.device_type = device_type(frame.device());
    return stream;
  });
}

const Device* exporting_device(const ArrowArray& array) noexcept {
  const Buffers* buffers = Tree::recognise(array);
  return buffers != nullptr ? &buffers->device() : nullptr;
}

}  // namespace gpuferry::detail
