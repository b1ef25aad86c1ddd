#include "memory/free_space.hpp"

#include "core/arithmetic.hpp"

namespace gpuferry::detail {

FreeSpace::Tier FreeSpace::tier_of(std::size_t size) const noexcept {
  if (granule_ == 0 || size > 8 * kMiB) return Tier::Whole;
  return size <= 512 * kKiB ? Tier::Small : Tier::Medium;
}

std::size_t FreeSpace::segment_size(std::size_t size) const noexcept {
  if (granule_ == 0) return round_up(size, kAlignment);
  const Tier tier = tier_of(size);
  if (tier != Tier::Whole) size = tier == Tier::Small ? 2 * kMiB : 32 * kMiB;
  return round_up(size, granule_);
}

DeviceBlock FreeSpace::add_and_take(DeviceBlock segment, std::size_t size) {
  const Range whole{.size = segment.size, .segment = segment, .tier = tier_of(size)};
  return cut(ranges_.emplace(static_cast<std::byte*>(segment.base), whole).first, size);
}

std::optional<DeviceBlock> FreeSpace::take(std::size_t size) {
  const Tier wanted = tier_of(size);
  const auto best = free_.lower_bound({wanted, size, nullptr});
  if (best == free_.end()) return std::nullopt;
  const auto [tier, found_size, base] = *best;
  if (tier != wanted || (tier == Tier::Whole && found_size > segment_size(size + size / 4))) return std::nullopt;
  const auto range = ranges_.find(base);
  mark_taken(range);
  return cut(range, size);
}

DeviceBlock FreeSpace::cut(Ranges::iterator range, std::size_t size) {
  size = round_up(size, kAlignment);
  if (range->second.tier != Tier::Whole && range->second.size > size) {
    Range rest = range->second;
    rest.size -= size;
    const auto after = ranges_.emplace_hint(std::next(range), range->first + size, rest);
    range->second.size = size;
    mark_free(after);
  }
  return {range->first, range->second.size};
}

void FreeSpace::give_back(void* base) {
  auto range = ranges_.find(static_cast<std::byte*>(base));
  const auto can_join = [&](Ranges::iterator other) {
    return other != ranges_.end() && other->second.is_free && other->second.segment.base == range->second.segment.base;
  };
  if (const auto after = std::next(range); can_join(after)) {
    mark_taken(after);
    range->second.size += after->second.size;
    ranges_.erase(after);
  }
  if (range != ranges_.begin() && can_join(std::prev(range))) {
    const auto before = std::prev(range);
    mark_taken(before);
    before->second.size += range->second.size;
    ranges_.erase(range);
    range = before;
  }
  mark_free(range);
}

std::optional<DeviceBlock> FreeSpace::evict() {
  auto oldest = ranges_.end();
  for (const auto& [tier, size, base] : free_) {
    const auto range = ranges_.find(base);
    if (size != range->second.segment.size) continue;
    if (oldest == ranges_.end() || range->second.freed_at < oldest->second.freed_at) oldest = range;
  }
  if (oldest == ranges_.end()) return std::nullopt;
  const DeviceBlock segment = oldest->second.segment;
  mark_taken(oldest);
  ranges_.erase(oldest);
  return segment;
}

void FreeSpace::mark_free(Ranges::iterator range) {
  free_.emplace(range->second.tier, range->second.size, range->first);
  range->second.is_free = true;
  range->second.freed_at = ++clock_;
  free_bytes_ += range->second.size;
}

void FreeSpace::mark_taken(Ranges::iterator range) {
  free_.erase({range->second.tier, range->second.size, range->first});
  range->second.is_free = false;
  free_bytes_ -= range->second.size;
}

}  // namespace gpuferry::detail
