#include <algorithm>

#include "data/table/bounds.hpp"
#include "data/table/dictionaries.hpp"
#include "data/table/placer.hpp"
#include "data/table/transforms.hpp"

namespace gpuferry::detail {
namespace {

/// Adds to a position that an integer of `width` bytes must hold.
void advance(Place place, std::int64_t& position, std::int64_t count, std::int32_t width, std::string_view what) {
  if (count > max_integer(width) - position) {
    place.fail(ErrorCode::Unsupported,
               "one batch would overflow its {}-bit {}; use a type with wider ones, or do not combine the batches",
               8 * width, what);
  }
  position += count;
}

/// What the offsets of a part that has rows span, checked.
Range span_of(Place place, const SlotPart& part) {
  const Findings& found = *part.findings;
  const std::int32_t width = place.field().width;
  const Range range{load_integer(found.first, 0, width), load_integer(found.last, 0, width)};
  std::int64_t limit = part.node->data_size;
  if (found.limit != nullptr) limit = load_integer(found.limit, 0, width);
  if (place.field().layout == Layout::List) limit = child_node(place, *part.node, 0).length;
  check_offsets(place, *part.node, range.begin, range.end, limit);
  return range;
}

std::span<Range> ranges_of(const SlotPart& part) {
  return part.length != 0 ? part.findings->ranges : std::span<Range>();
}

}  // namespace

void Placer::place_by_offsets(const Array& array) {
  const Place place = array.place;
  const std::int32_t width = place.field().width;
  const auto bytes = [&](std::int64_t count) { return static_cast<std::size_t>(count * width); };
  Node& node = array.node;
  node.first = align();
  std::int64_t total = 0;
  if (array.whole) {
    append(place, array.parts[0].node->first, bytes(node.length + 1));
    total = array.parts[0].node->data_size;
  } else if (node.length == 0) {
    // The one offset of an empty array is zero, and its source may have none.
    append(place, array.parts.empty() ? Address{} : array.parts[0].node->first, bytes(1),
           arena_->make<JoinBits>(std::span<const JoinBits::Segment>()));
  } else {
    for (const SlotPart& part : array.parts) {
      if (part.length == 0) continue;
      const Range range = span_of(place, part);
      const bool continues = size_ != node.first.offset;
      const bool as_it_is = source_->is_laid_out() && range.begin == total && !continues;
      append(place, element(part.node->first, part.begin, width), bytes(part.length + (continues ? 0 : 1)),
             as_it_is ? nullptr : arena_->make<RebaseOffsets>(place, total - range.begin, continues));
      advance(place, total, range.size(), width, "offsets");
    }
  }

  const bool is_list = place.field().layout == Layout::List;
  if (is_list && array.whole) return descend_whole(array);
  if (!is_list) {
    node.second = align();
    node.data_size = total;
  }
  for (const SlotPart& part : array.parts) {
    Range range{0, array.whole ? total : 0};
    if (!array.whole && part.length != 0) range = span_of(place, part);
    if (is_list) {
      descend(array, 0, part, range.begin, range.size());
    } else {
      append(place, element(part.node->second, range.begin, 1), static_cast<std::size_t>(range.size()));
    }
  }
}

void Placer::place_views(const Array& array) {
  auto& data = result_.data_buffers;
  Node& node = array.node;
  node.first_data = static_cast<std::uint32_t>(data.size());
  for (const SlotPart& part : array.parts) {
    const std::span<const DataBuffer> sources = source_->data_of(*part.node);
    if (array.whole) {
      for (const DataBuffer& source : sources) {
        data.push_back({align(), source.size});
        append(array.place, source.address, static_cast<std::size_t>(source.size));
      }
      break;
    }
    // The ranges go end to end into as few buffers as 32-bit offsets allow.
    for (Range& range : ranges_of(part)) {
      if (data.size() == node.first_data || range.size() > INT32_MAX - data.back().size) data.push_back({align(), 0});
      range.target_group = static_cast<std::uint32_t>(data.size() - 1 - node.first_data);
      range.target = data.back().size;
      data.back().size += range.size();
      append(array.place, element(sources[range.group].address, range.begin, 1),
             static_cast<std::size_t>(range.size()));
    }
  }
  node.num_data = static_cast<std::uint32_t>(data.size() - node.first_data);
  node.first = place_redirected(array, &Node::first);
}

void Placer::place_referenced_children(const Array& array) {
  if (array.whole) return descend_whole(array);
  const Field& field = array.place.field();
  for (std::uint32_t child = 0; child < field.num_children; ++child) {
    std::int64_t total = 0;
    for (const SlotPart& part : array.parts) {
      const auto ranges = std::ranges::equal_range(ranges_of(part), child, {}, &Range::group);
      // Even a child with no rows may have a dictionary to keep.
      if (ranges.empty()) descend(array, child, part, 0, 0);
      for (Range& range : ranges) {
        range.target = total;
        advance(array.place, total, range.size(), field.width, "offsets");
        descend(array, child, part, range.begin, range.size());
      }
    }
  }
}

Address Placer::place_redirected(const Array& array, Address Node::* buffer) {
  const std::int32_t width = array.place.field().width;
  if (array.whole) return place_elements(array, buffer, width);
  const Address start = align();
  for (const SlotPart& part : array.parts) {
    if (part.length == 0) continue;
    const Findings& found = *part.findings;
    const Transform* transform = nullptr;
    if (found.keeps_all_data) {
      transform = arena_->make<RebaseViews>(array.place, found.validity, found.ranges);
    } else {
      transform = arena_->make<Redirect>(*found.referrers, found.ranges);
    }
    append(array.place, element(part.node->*buffer, part.begin, width), static_cast<std::size_t>(part.length * width),
           transform);
  }
  return start;
}

void Placer::place_type_ids(const Array& array) {
  const Transform* check = source_->is_laid_out() ? nullptr : arena_->make<CheckTypeIds>(array.place);
  array.node.first = align();
  for (const SlotPart& part : array.parts) {
    append(array.place, element(part.node->first, part.begin, 1), static_cast<std::size_t>(part.length), check);
  }
}

void Placer::place_runs(const Array& array) {
  if (array.whole) return descend_whole(array);
  const std::int32_t width = array.place.child(0).field().width;
  std::vector<Range> runs;
  runs.reserve(array.parts.size());
  std::int64_t total = 0;
  for (const SlotPart& part : array.parts) {
    Range& range = runs.emplace_back();
    Findings* rebased = nullptr;
    if (part.length != 0) {
      const Findings& found = *part.findings;
      const std::int64_t count = found.high_run - found.low_run;
      const std::int64_t end = part.begin + part.length;
      const std::int64_t first = find_run(found.first, width, 0, count, part.begin);
      const std::int64_t last = find_run(found.first, width, first, count, end - 1);
      if (part.begin == 0 && first != 0) array.place.reject("its first run has no rows");
      if (last == count) array.place.reject("its run ends do not rise as far as its last row, {}", end - 1);
      range = {found.low_run + first, found.low_run + last + 1};
      rebased = arena_->make<Findings>();
      rebased->transform = arena_->make<RebaseRunEnds>(array.place, part.begin, end, total);
      advance(array.place, total, part.length, width, "run ends");
    }
    descend(array, 0, part, range.begin, range.size(), rebased);
  }
  for (std::size_t index = 0; index < runs.size(); ++index) {
    descend(array, 1, array.parts[index], runs[index].begin, runs[index].size());
  }
}

void Placer::place_dictionaries(Place place) {
  DistinctArrays distinct(*source_, place.child(0));
  std::vector<std::size_t> first_users;
  std::vector<std::size_t> chosen;
  for (std::size_t batch = 0; batch < level_.num_batches; ++batch) {
    if (level_.slot(place.index, batch).same_as != Slot::kOwn) continue;
    const Array array = array_of(place, batch);
    chosen.clear();
    for (const SlotPart& part : array.parts) chosen.push_back(distinct.add(child_node(place, *part.node, 0)));
    // Only `combine` gives one array parts from several batches, and then there is no other array.
    if (std::ranges::any_of(chosen, [&](std::size_t index) { return index != chosen.front(); })) {
      return place_unified(array, distinct.nodes(), chosen);
    }
    array.node.first = place_elements(array, &Node::first, place.field().width);
    if (chosen.empty()) continue;
    if (chosen.front() < first_users.size()) {
      next_.slot(place.child(0).index, batch).same_as = first_users[chosen.front()];
    } else {
      first_users.push_back(batch);
      descend_whole(array);
    }
  }
}

void Placer::place_unified(const Array& array, std::span<const Node* const> dictionaries,
                           std::span<const std::size_t> chosen) {
  auto& unified = *shipment_->make<UnifiedDictionary>(unify(*source_, array.place, dictionaries));
  for (const Rows& rows : unified.values) next_.add(next_.slot(array.place.child(0).index, array.batch), {rows});
  const std::int32_t width = array.place.field().width;
  array.node.first = align();
  for (std::size_t index = 0; index < array.parts.size(); ++index) {
    const SlotPart& part = array.parts[index];
    const Bits validity = part.findings != nullptr ? part.findings->validity : Bits{};
    append(array.place, element(part.node->first, part.begin, width), static_cast<std::size_t>(part.length * width),
           arena_->make<Reindex>(array.place, validity, unified.indices[chosen[index]]));
  }
}

}  // namespace gpuferry::detail
