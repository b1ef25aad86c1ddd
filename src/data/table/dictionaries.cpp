#include "data/table/dictionaries.hpp"

#include <algorithm>
#include <functional>
#include <string>

#include "data/table/bits.hpp"
#include "data/table/format.hpp"
#include "data/table/value_key.hpp"

namespace gpuferry::detail {
namespace {

bool is_unsigned(Place place) { return place.schema->view(place.field().format).front() < 'a'; }

bool same_memory(const Frame& frame, Place place, const Node& a, const Node& b) {
  if (&a == &b) return true;
  if (a.length != b.length || a.offset != b.offset || (a.null_count == 0) != (b.null_count == 0) ||
      a.validity != b.validity || a.first != b.first || a.second != b.second ||
      !std::ranges::equal(frame.data_of(a), frame.data_of(b))) {
    return false;
  }
  for (std::uint32_t child = 0; child < place.field().num_children; ++child) {
    if (!same_memory(frame, place.child(child), child_node(place, a, child), child_node(place, b, child))) return false;
  }
  return true;
}

std::size_t hash_memory(Place place, const Node& node) {
  std::size_t hash = std::hash<void*>()(node.first.base) + node.first.offset;
  hash = (hash * 31 + static_cast<std::size_t>(node.offset)) * 31 + static_cast<std::size_t>(node.length);
  for (std::uint32_t child = 0; child < place.field().num_children; ++child) {
    hash = hash * 31 + hash_memory(place.child(child), child_node(place, node, child));
  }
  return hash;
}

class Unifier {
 public:
  Unifier(const Frame& frame, Place place) : frame_(&frame), place_(place) {}

  /// The first dictionary is kept as it is, so equal dictionaries give that same dictionary.
  std::vector<std::int64_t> add(const Node& dictionary) {
    const bool is_first = values_.empty();
    if (is_first) values_.push_back({&dictionary, dictionary.offset, 0});
    std::vector<std::int64_t> indices;
    indices.reserve(static_cast<std::size_t>(dictionary.length));
    std::string key;
    for (std::int64_t row = 0; row < dictionary.length; ++row) {
      key.clear();
      append_value_key(*frame_, place_.child(0), dictionary, row, key);
      if (row < size() && *keys_[row] == key) {
        indices.push_back(row);
        continue;
      }
      const auto [entry, is_new] = known_.try_emplace(key, size());
      indices.push_back(is_first ? size() : entry->second);
      if (is_first || is_new) append(dictionary, dictionary.offset + row, entry->first);
    }
    return indices;
  }

  [[nodiscard]] std::int64_t size() const noexcept { return std::ssize(keys_); }
  std::vector<Rows> take_values() noexcept { return std::move(values_); }

 private:
  void append(const Node& dictionary, std::int64_t position, const std::string& key) {
    keys_.push_back(&key);
    Rows& last = values_.back();
    if (last.node == &dictionary && last.begin + last.length == position) {
      ++last.length;
    } else {
      values_.push_back({&dictionary, position, 1});
    }
  }

  const Frame* frame_;
  Place place_;
  std::unordered_map<std::string, std::int64_t> known_;
  std::vector<const std::string*> keys_;
  std::vector<Rows> values_;
};

}  // namespace

std::size_t DistinctArrays::add(const Node& node) {
  // Most columns have one dictionary, which then costs no hash table.
  if (nodes_.empty()) nodes_.push_back(&node);
  if (same_memory(*frame_, place_, *nodes_.front(), node)) return 0;
  const std::size_t hash = hash_memory(place_, node);
  for (auto [entry, end] = by_hash_.equal_range(hash); entry != end; ++entry) {
    if (same_memory(*frame_, place_, *nodes_[entry->second], node)) return entry->second;
  }
  by_hash_.emplace(hash, nodes_.size());
  nodes_.push_back(&node);
  return nodes_.size() - 1;
}

UnifiedDictionary unify(const Frame& frame, Place place, std::span<const Node* const> dictionaries) {
  // An order is known only where one dictionary holds all the others, and that one is the longest.
  const bool ordered = (place.field().flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
  const auto first = static_cast<std::size_t>(
      ordered ? std::ranges::max_element(dictionaries, {}, &Node::length) - dictionaries.begin() : 0);
  UnifiedDictionary result;
  result.indices.resize(dictionaries.size());
  Unifier unifier(frame, place);
  result.indices[first] = unifier.add(*dictionaries[first]);
  const std::int64_t first_size = unifier.size();
  for (std::size_t index = 0; index < dictionaries.size(); ++index) {
    if (index == first) continue;
    result.indices[index] = unifier.add(*dictionaries[index]);
    if (ordered && (unifier.size() != first_size || !std::ranges::is_sorted(result.indices[index]))) {
      place.fail(ErrorCode::Unsupported,
                 "its ordered dictionaries differ, and none gives the order of all their values; give the chunks one "
                 "dictionary, or do not combine them");
    }
  }
  if (unifier.size() > first_size && unifier.size() - 1 > max_index(place)) {
    place.fail(ErrorCode::Unsupported,
               "its dictionaries hold {} values in all, which overflows {} indices; widen the indices, or do not "
               "combine the chunks",
               unifier.size(), format_of(place).name);
  }
  result.values = unifier.take_values();
  return result;
}

std::int64_t max_index(Place place) {
  const std::int32_t width = place.field().width;
  return is_unsigned(place) && width < 8 ? 2 * max_integer(width) + 1 : max_integer(width);
}

void reject_index(Place place, const std::byte* index, std::int64_t size) {
  std::int64_t value = load_integer(index, 0, place.field().width);
  if (is_unsigned(place) && place.field().width < 8) value &= max_index(place);
  place.reject("the index {} lies outside its dictionary of {} values", value, size);
}

}  // namespace gpuferry::detail
