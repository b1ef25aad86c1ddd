#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/table/schema_state.hpp"

namespace gpuferry::detail {

/// The `ArrowSchema`s or `ArrowArray`s of one export, with what they point to in `payload`.
///
/// A consumer may move any child out and release it later, on any thread. So each structure holds a count on the whole
/// tree, which goes with the last of them.
template <class Struct, class Payload>
class ExportedTree {
 public:
  explicit ExportedTree(std::size_t count) : structs_(count), pointers_(count), live_(count) {
    for (std::size_t index = 0; index < count; ++index) pointers_[index] = &structs_[index];
  }

  /// Sets up structure `index`, whose children start at `first_child`, and leaves its data to the caller.
  Struct& link(std::size_t index, const Field& field, std::size_t first_child) {
    Struct& item = structs_[index];
    if (field.layout == Layout::Dictionary) {
      item.dictionary = pointers_[first_child];
    } else if (field.num_children != 0) {
      item.n_children = field.num_children;
      item.children = &pointers_[first_child];
    }
    item.release = &release;
    item.private_data = this;
    return item;
  }

  /// Gives the tree away, as its root.
  static Struct publish(std::unique_ptr<ExportedTree> tree) noexcept { return tree.release()->structs_.front(); }

  /// The payload behind `item` if it is one of our exports, else null.
  static const Payload* recognise(const Struct& item) noexcept {
    return item.release == &release ? &static_cast<const ExportedTree*>(item.private_data)->payload : nullptr;
  }

  Payload payload;

 private:
  static void release(Struct* item) noexcept {
    for (std::int64_t index = 0; index < item->n_children; ++index) {
      Struct* child = item->children[index];
      if (child->release != nullptr) child->release(child);
    }
    if (item->dictionary != nullptr && item->dictionary->release != nullptr)
      item->dictionary->release(item->dictionary);
    auto* tree = static_cast<ExportedTree*>(item->private_data);
    item->release = nullptr;
    if (tree->live_.fetch_sub(1, std::memory_order_acq_rel) == 1) std::default_delete<ExportedTree>()(tree);
  }

  std::vector<Struct> structs_;
  std::vector<Struct*> pointers_;
  std::atomic<std::size_t> live_;
};

}  // namespace gpuferry::detail
