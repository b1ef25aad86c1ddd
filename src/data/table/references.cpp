#include "data/table/references.hpp"

namespace gpuferry::detail {
namespace {

/// Up to this many rows, the ranges are exact.
constexpr std::int64_t kExactRows = 4096;
/// Beyond that, a gap of this many bytes or child rows is cheaper to move than another piece.
constexpr std::int64_t kGap = 64;
/// The rows of one task, and the fewest rows that are worth waking the workers for.
constexpr std::int64_t kBlockRows = 32768;

/// Some rows of one `Referrers`, and what a pass found in them.
struct Block {
  std::size_t owner;
  std::int64_t begin;
  std::int64_t end;
  std::vector<Range> found{};
  double referenced = 0;  ///< With repeats, so it may exceed any integer.
};

std::size_t count_groups(const Referrers& rows) {
  return rows.place.field().layout == Layout::View ? rows.data.size() : rows.place.field().num_children;
}

template <class Visit>
void for_each_reference(const Referrers& shared, const Block& block, const Visit& visit) {
  const Referrers rows = shared;  // A local copy stays in registers.
  const auto scan = [&](const auto& reference) {
    for (std::int64_t row = block.begin, end = block.end; row < end; ++row) {
      if (const Range range = reference(row); range.begin != range.end) visit(range);
    }
  };
  const Layout layout = rows.place.field().layout;
  if (layout == Layout::View) return scan([&](std::int64_t row) { return rows.view(row); });
  if (layout == Layout::ListView) return scan([&](std::int64_t row) { return rows.list_view(row); });
  scan([&](std::int64_t row) { return rows.union_value(row); });
}

/// Adds `range` to the last of `ranges` if it starts in it or within `gap` of its end.
void extend(std::vector<Range>& ranges, const Range& range, std::int64_t gap) {
  if (!ranges.empty()) {
    Range& last = ranges.back();
    if (last.group == range.group && last.begin <= range.begin && range.begin - last.end <= gap) {
      last.end = std::max(last.end, range.end);
      return;
    }
  }
  ranges.push_back(range);
}

std::vector<Range> merged(std::vector<Range> ranges, std::int64_t gap) {
  const auto position = [](const Range& range) { return std::pair(range.group, range.begin); };
  if (!std::ranges::is_sorted(ranges, {}, position)) std::ranges::sort(ranges, {}, position);
  std::vector<Range> result;
  for (const Range& range : ranges) extend(result, range, gap);
  return result;
}

std::int64_t gap_for(const Referrers& rows) { return rows.length <= kExactRows ? 0 : kGap; }

/// Finds one range for each group: from its lowest reference to its highest.
void find_bounds(const Referrers& rows, Block& block) {
  std::vector<Range> bounds(count_groups(rows), Range{INT64_MAX, 0});
  double referenced = 0;
  for_each_reference(rows, block, [&](const Range& range) {
    Range& bound = bounds[range.group];
    if (range.begin < bound.begin) bound.begin = range.begin;
    if (range.end > bound.end) bound.end = range.end;
    referenced += static_cast<double>(range.size());
  });
  block.referenced = referenced;
  for (std::uint32_t group = 0; group < bounds.size(); ++group) {
    if (bounds[group].end != 0) block.found.push_back({bounds[group].begin, bounds[group].end, group});
  }
}

void find_runs(const Referrers& rows, Block& block) {
  const std::int64_t gap = gap_for(rows);
  std::vector<Range> runs;
  for_each_reference(rows, block, [&](const Range& range) { extend(runs, range, gap); });
  block.found = merged(std::move(runs), gap);
}

using Pass = void (*)(const Referrers&, Block&);

/// Runs `pass` over the `chosen` of `all`, puts their ranges in `results`, and returns how much each refers to.
std::vector<double> run_pass(Pass pass, std::span<const Referrers> all, std::span<const std::size_t> chosen,
                             const Shipment& shipment, std::vector<std::vector<Range>>& results) {
  std::vector<Block> blocks;
  std::int64_t total = 0;
  for (const std::size_t owner : chosen) {
    const std::int64_t length = all[owner].length;
    const std::int64_t step = std::max(kBlockRows, static_cast<std::int64_t>(count_groups(all[owner])) * 8);
    for (std::int64_t row = 0; row < length; row += step) blocks.push_back({owner, row, std::min(row + step, length)});
    total += std::min(length, kBlockRows);
    results[owner].clear();
  }
  const auto run = [&](std::size_t index) { pass(all[blocks[index].owner], blocks[index]); };
  if (total >= kBlockRows && blocks.size() > 1) {
    shipment.parallel_for(blocks.size(), run);
  } else {
    for (std::size_t index = 0; index < blocks.size(); ++index) run(index);
  }
  std::vector<double> referenced(all.size());
  for (const Block& block : blocks) {
    results[block.owner].insert(results[block.owner].end(), block.found.begin(), block.found.end());
    referenced[block.owner] += block.referenced;
  }
  for (const std::size_t owner : chosen) results[owner] = merged(std::move(results[owner]), gap_for(all[owner]));
  return referenced;
}

}  // namespace

void reject_view(Place place, StringView entry, std::size_t num_buffers) {
  if (entry.length < 0) place.reject("a view has the length {}", entry.length);
  if (static_cast<std::uint32_t>(entry.buffer) >= num_buffers) {
    place.reject("a view refers to data buffer {} of {}", entry.buffer, num_buffers);
  }
  place.reject("a view of {} bytes at offset {} lies outside data buffer {}", entry.length, entry.offset, entry.buffer);
}

Range Referrers::list_view(std::int64_t row) const {
  const std::int64_t offset = load_integer(first, row, place.field().width);
  const std::int64_t size = load_integer(second, row, place.field().width);
  const std::int64_t limit = child_node(place, *node, 0).length;
  if (offset < 0 || size < 0 || size > limit - offset) {
    place.reject("a list of {} values at offset {} lies outside its child, which has {}", size, offset, limit);
  }
  return {offset, offset + size};
}

Range Referrers::union_value(std::int64_t row) const {
  const std::uint32_t child = place.child_of_type(first[row]);
  const std::int64_t offset = load<std::int32_t>(second, row);
  const std::int64_t limit = child_node(place, *node, child).length;
  if (offset < 0 || offset >= limit) {
    place.reject("the union offset {} lies outside child {}, which has {} rows", offset, child, limit);
  }
  return {offset, offset + 1, child};
}

bool keeps_all_data(const Referrers& rows) {
  double size = 0;
  for (const DataBuffer& buffer : rows.data) size += static_cast<double>(buffer.size);
  if (rows.length <= kExactRows) return size == 0;
  const double per_row = size / static_cast<double>(rows.length);
  if (per_row <= sizeof(StringView) / 8.0) return true;
  if (rows.first == nullptr) return false;

  constexpr std::int64_t kSamples = 256;
  constexpr std::int64_t kNeighbours = 32;
  const std::int64_t step = rows.length / (kSamples / kNeighbours);
  const auto row_of = [&](std::int64_t sample) { return sample / kNeighbours * step + sample % kNeighbours; };
  for (std::int64_t sample = 0; sample < kSamples; sample += 4) {
    __builtin_prefetch(rows.first + row_of(sample) * sizeof(StringView));
  }
  // A few huge values must not speak for the rest.
  const auto most = static_cast<std::int64_t>(std::min<double>(16 * per_row, INT32_MAX));
  std::int64_t sum = 0;
  for (std::int64_t sample = 0; sample < kSamples; ++sample) {
    const std::int64_t length = load<StringView>(rows.first, row_of(sample)).length;
    if (rows.validity[row_of(sample)]) sum += std::min(length, most) * (length > StringView::kInline ? 1 : 0);
  }
  return static_cast<double>(sum) / kSamples >= 0.75 * per_row;
}

std::vector<std::vector<Range>> find_references(std::span<const Referrers> all, const Shipment& shipment) {
  std::vector<std::vector<Range>> results(all.size());
  std::vector<std::size_t> large;
  std::vector<std::size_t> exact;
  for (std::size_t index = 0; index < all.size(); ++index) {
    (all[index].length > kExactRows ? large : exact).push_back(index);
  }
  // Most large inputs use nearly all that lies within their bounds, in whatever order, and so need no sort.
  const std::vector<double> referenced = run_pass(find_bounds, all, large, shipment, results);
  for (const std::size_t index : large) {
    double covered = 0;
    for (const Range& range : results[index]) covered += static_cast<double>(range.size());
    if (referenced[index] < 0.875 * covered) exact.push_back(index);
  }
  run_pass(find_runs, all, exact, shipment, results);
  return results;
}

}  // namespace gpuferry::detail
