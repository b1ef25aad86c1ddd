#include "data/table/value_key.hpp"

#include "data/table/bounds.hpp"
#include "data/table/dictionaries.hpp"
#include "data/table/references.hpp"

namespace gpuferry::detail {
namespace {

/// Writes the key of one value.
class KeyWriter {
 public:
  KeyWriter(const Frame& frame, Place place, const Node& node, std::int64_t row, std::string& key) noexcept
      : frame_(&frame), place_(place), node_(&node), position_(node.offset + row), key_(&key) {}

  void write() const {
    const Field& field = place_.field();
    if (field.layout == Layout::Null) return;
    const bool valid = node_->null_count == 0 || Bits{node_->validity.pointer(), position_}[0];
    key_->push_back(valid ? '\1' : '\0');
    if (!valid) return;
    switch (field.layout) {
      case Layout::Bits:
        return key_->push_back(Bits{node_->first.pointer(), position_}[0] ? '\1' : '\0');
      case Layout::Binary:
      case Layout::List:
        return write_by_offsets();
      case Layout::View:
        return write_view();
      case Layout::ListView:
        return write_list(referrers().list_view(position_));
      case Layout::FixedList:
        return write_list({position_ * field.width, (position_ + 1) * field.width});
      case Layout::Struct:
        for (std::uint32_t child = 0; child < field.num_children; ++child) write_child(child, position_);
        return;
      case Layout::SparseUnion:
      case Layout::DenseUnion:
        return write_union();
      case Layout::RunEnd:
        return write_run();
      case Layout::Dictionary:
        return write_entry();
      default:
        return write_bytes(own_element(), field.width);
    }
  }

 private:
  [[nodiscard]] const std::byte* own_element() const {
    return element(node_->first, position_, place_.field().width).pointer();
  }

  [[nodiscard]] Referrers referrers() const {
    return {
        place_, node_, frame_->data_of(*node_), node_->capacity, {}, node_->first.pointer(), node_->second.pointer()};
  }

  void write_bytes(const void* bytes, std::int64_t size) const {
    if (size != 0) key_->append(static_cast<const char*>(bytes), static_cast<std::size_t>(size));
  }

  void write_string(const std::byte* bytes, std::int64_t size) const {
    write_bytes(&size, sizeof(size));
    write_bytes(bytes, size);
  }

  void write_child(std::uint32_t child, std::int64_t row) const {
    append_value_key(*frame_, place_.child(child), child_node(place_, *node_, child), row, *key_);
  }

  void write_list(const Range& rows) const {
    const std::int64_t size = rows.size();
    write_bytes(&size, sizeof(size));
    for (std::int64_t row = rows.begin; row < rows.end; ++row) write_child(0, row);
  }

  void write_by_offsets() const {
    const auto offset = [&](std::int64_t row) {
      return load_integer(node_->first.pointer(), row, place_.field().width);
    };
    const Range range{offset(position_), offset(position_ + 1)};
    const bool is_list = place_.field().layout == Layout::List;
    check_offsets(place_, *node_, range.begin, range.end,
                  is_list ? child_node(place_, *node_, 0).length : offset(node_->capacity));
    if (is_list) return write_list(range);
    write_string(element(node_->second, range.begin, 1).pointer(), range.size());
  }

  void write_view() const {
    const Range range = referrers().view(position_);
    if (range.size() == 0) return write_string(own_element() + 4, load<std::int32_t>(own_element()));
    write_string(element(frame_->data_of(*node_)[range.group].address, range.begin, 1).pointer(), range.size());
  }

  void write_union() const {
    const std::byte* type_id = node_->first.pointer() + position_;
    write_bytes(type_id, 1);
    const bool dense = place_.field().layout == Layout::DenseUnion;
    write_child(place_.child_of_type(*type_id), dense ? referrers().union_value(position_).begin : position_);
  }

  void write_run() const {
    const Node& ends = child_node(place_, *node_, 0);
    const std::int32_t width = place_.child(0).field().width;
    const std::int64_t run =
        find_run(element(ends.first, ends.offset, width).pointer(), width, 0, ends.length, position_);
    if (run == ends.length) place_.reject("its runs end before row {}", position_);
    write_child(1, run);
  }

  void write_entry() const {
    std::uint64_t index = 0;
    std::memcpy(&index, own_element(), static_cast<std::size_t>(place_.field().width));
    const std::int64_t size = child_node(place_, *node_, 0).length;
    if (index > static_cast<std::uint64_t>(max_index(place_)) || index >= static_cast<std::uint64_t>(size)) {
      reject_index(place_, own_element(), size);
    }
    write_child(0, static_cast<std::int64_t>(index));
  }

  const Frame* frame_;
  Place place_;
  const Node* node_;
  std::int64_t position_;
  std::string* key_;
};

}  // namespace

void append_value_key(const Frame& frame, Place place, const Node& node, std::int64_t row, std::string& key) {
  KeyWriter(frame, place, node, row, key).write();
}

}  // namespace gpuferry::detail
