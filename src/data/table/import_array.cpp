#include "data/table/import_array.hpp"

#include "core/arithmetic.hpp"
#include "data/table/bits.hpp"

namespace gpuferry::detail {
namespace {

constexpr std::int64_t kMaxDataBuffers = INT32_MAX;

void check_counts(Place place, const ArrowArray& array) {
  const Field& field = place.field();
  if (array.release == nullptr) place.reject("its array is already released");
  if (array.length < 0 || array.offset < 0) {
    place.reject("its length {} or its offset {} is negative", array.length, array.offset);
  }
  // One more than the rows, for the last offset. After this, no position in bytes or in a child can overflow.
  const auto rows = checked_add(array.offset, array.length);
  if (!rows || *rows == INT64_MAX || !checked_multiply(*rows + 1, field.width)) {
    place.reject("its length {} and offset {} overflow", array.length, array.offset);
  }
  if (array.null_count < kUnknown || array.null_count > array.length) {
    place.reject("it has {} nulls in {} rows", array.null_count, array.length);
  }

  const std::int64_t buffers = buffer_count(field.layout);
  // Some producers give the null type an unused validity buffer.
  const bool accepted = array.n_buffers == buffers || (field.layout == Layout::View && array.n_buffers > buffers) ||
                        (field.layout == Layout::Null && array.n_buffers == 1);
  if (!accepted) place.reject("its type needs {} buffers, not {}", buffers, array.n_buffers);
  if (buffers != 0 && array.buffers == nullptr) place.reject("its list of buffers is null");

  const bool is_dictionary = field.layout == Layout::Dictionary;
  const std::int64_t children = is_dictionary ? 0 : field.num_children;
  if (array.n_children != children) place.reject("its type needs {} children, not {}", children, array.n_children);
  if (children != 0 && array.children == nullptr) place.reject("its list of children is null");
  if (is_dictionary && array.dictionary == nullptr) place.reject("its dictionary is missing");
  if (!is_dictionary && array.dictionary != nullptr) place.reject("it has a dictionary, but its type has none");
}

/// The rows that each child must have, as far as the type alone decides.
std::int64_t rows_of_children(const Field& field, const Node& node) {
  if (field.layout == Layout::FixedList) return node.capacity * field.width;
  return field.layout == Layout::Struct || field.layout == Layout::SparseUnion ? node.capacity : 0;
}

void check_runs(Place place, const Node& node) {
  const Node& ends = child_node(place, node, 0);
  const Node& values = child_node(place, node, 1);
  if (ends.null_count > 0) place.reject("its run ends have {} nulls", ends.null_count);
  if (values.length < ends.length) place.reject("it has {} runs but {} values", ends.length, values.length);
  if (node.length > 0 && ends.length == 0) place.reject("it has {} rows but no runs", node.length);
}

class BatchImporter {
 public:
  BatchImporter(Backend backend, Frame& frame) : is_opencl_(backend == Backend::OpenCL), frame_(&frame) {}

  void read(Place place, const ArrowArray& array, Node* batch) {
    check_counts(place, array);
    const Field& field = place.field();
    Node& node = batch[place.index];
    node.length = array.length;
    // Producers leave any offset on an empty array, also one that its buffers do not reach.
    node.offset = array.length == 0 ? 0 : array.offset;
    node.capacity = node.offset + node.length;
    read_validity(place, array, node);
    read_buffers(place, array, node);

    for (std::uint32_t index = 0; index < field.num_children; ++index) {
      const Place below = place.child(index);
      const ArrowArray* child = field.layout == Layout::Dictionary ? array.dictionary : array.children[index];
      if (child == nullptr) below.reject("its array is null");
      read(below, *child, batch);
      if (child->length < rows_of_children(field, node)) {
        below.reject("it has {} rows, but its parent needs {}", child->length, rows_of_children(field, node));
      }
    }
    if (field.layout == Layout::RunEnd) check_runs(place, node);
  }

 private:
  [[nodiscard]] Address address_of(const void* buffer) const {
    if (!is_opencl_ || buffer == nullptr || load<std::uint64_t>(buffer) != GPUFERRY_OPENCL_BUFFER_TAG) {
      return Address::of(buffer);
    }
    const auto described = load<GpuferryOpenCLBuffer>(buffer);
    return {described.memory, described.offset};
  }

  void read_validity(Place place, const ArrowArray& array, Node& node) const {
    const Layout layout = place.field().layout;
    if (layout == Layout::Null) node.null_count = node.length;
    if (!has_validity(layout) || array.null_count == 0 || array.length == 0) return;
    node.validity = address_of(array.buffers[0]);
    if (node.validity.base != nullptr) {
      node.null_count = array.null_count;
    } else if (array.null_count > 0) {
      place.reject("it has {} nulls but no validity buffer", array.null_count);
    }
  }

  void read_buffers(Place place, const ArrowArray& array, Node& node) {
    const Field& field = place.field();
    const auto take = [&](std::int64_t index, bool required) {
      const Address address = address_of(array.buffers[index]);
      if (address.base == nullptr && required && node.length > 0) {
        place.reject("it has {} rows, but buffer {} is null", node.length, index);
      }
      return address;
    };
    const std::int64_t first = has_validity(field.layout) ? 1 : 0;
    const std::int64_t count = buffer_count(field.layout) - first;
    if (count > 0) node.first = take(first, field.layout != Layout::Fixed || field.width > 0);
    if (field.layout == Layout::View) {
      read_data_buffers(place, array, node);
    } else if (count > 1) {
      node.second = take(first + 1, field.layout != Layout::Binary);
    }
  }

  void read_data_buffers(Place place, const ArrowArray& array, Node& node) {
    auto& data = frame_->data_buffers;
    const std::int64_t count = array.n_buffers - buffer_count(Layout::View);
    if (count > kMaxDataBuffers - std::ssize(data)) place.reject("it has too many data buffers: {}", count);
    const void* sizes = array.buffers[array.n_buffers - 1];
    if (count > 0 && sizes == nullptr) place.reject("the sizes of its {} data buffers are missing", count);
    node.first_data = static_cast<std::uint32_t>(data.size());
    node.num_data = static_cast<std::uint32_t>(count);
    for (std::int64_t index = 0; index < count; ++index) {
      const DataBuffer buffer{address_of(array.buffers[2 + index]), load<std::int64_t>(sizes, index)};
      if (buffer.size < 0) place.reject("data buffer {} has {} bytes", index, buffer.size);
      if (buffer.size > 0 && buffer.address.base == nullptr) {
        place.reject("data buffer {} has {} bytes but is null", index, buffer.size);
      }
      data.push_back(buffer);
    }
  }

  bool is_opencl_;
  Frame* frame_;
};

}  // namespace

void import_batch(const ArrowArray& root, Backend backend, Frame& frame) {
  const std::size_t start = frame.nodes.size();
  frame.nodes.resize(start + frame.num_fields());
  BatchImporter(backend, frame).read(frame.root(), root, &frame.nodes[start]);
  const auto rows = checked_add(frame.num_rows, root.length);
  if (!rows) frame.root().reject("its number of rows overflows");
  frame.num_rows = *rows;
}

}  // namespace gpuferry::detail
