#include "transfer/planner.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "transfer/staging_plan.hpp"

namespace gpuferry::detail {
namespace {

/// A blocking DMA up to this size is over too soon to need a timeout or Ctrl-C.
constexpr std::size_t kLargestShort = 64 * kMiB;

/// Among other pieces, a smaller one is packed faster than a DMA of its own would start.
constexpr std::size_t kSmallestAlone = 64 * kKiB;

/// Joins plain pieces that lie the same way at both ends.
void merge_neighbours(Pieces& pieces, bool has_padding) {
  const auto place = [](const Piece& piece) {
    return std::pair(reinterpret_cast<std::uintptr_t>(piece.target.base), piece.target.offset);
  };
  // In target order, a gap between neighbours can hold no other piece.
  if (!std::ranges::is_sorted(pieces, {}, place)) std::ranges::sort(pieces, {}, place);
  std::size_t kept = 0;
  for (std::size_t next = 1; next < pieces.size(); ++next) {
    Piece& last = pieces[kept];
    const Piece& piece = pieces[next];
    const std::size_t distance = piece.target.offset - last.target.offset;
    if (last.is_plain() && piece.is_plain() && piece.target.base == last.target.base &&
        piece.source == last.source + distance && distance - last.size <= (has_padding ? kMaxPadding : 0)) {
      last.size = distance + piece.size;
    } else {
      pieces[++kept] = piece;
    }
  }
  pieces.resize(kept + 1);
}

Way choose_way(const Piece& piece, const Situation& situation, bool is_alone) {
  const bool up = situation.target.is_device;
  const bool down = situation.source.is_device;
  if (!up && !down) return Way::Host;
  const bool needs_cpu =
      piece.transform != nullptr || piece.target_layout != nullptr || (!down && piece.source_layout != nullptr);
  if (needs_cpu) return Way::Staged;
  if (up && down) return situation.is_one_device ? Way::OnDevice : Way::Staged;

  // Downloads from scattered places take a DMA each in any case.
  if (up && !is_alone && !situation.wants_one_copy && piece.size < kSmallestAlone) return Way::Staged;
  if ((up ? situation.target : situation.source).copies_directly) return Way::Shared;
  const Pinning pinning = situation.pinning((up ? piece.source : piece.target).pointer(), piece.size);
  if (pinning == Pinning::Whole) return Way::Pinned;
  // With one thread, our download is the driver's own loop, and a few percent slower.
  const bool driver_wins = piece.size <= kLargestForDriver || (down && situation.threads == 1);
  return driver_wins && is_alone && situation.may_block && piece.is_plain() && pinning == Pinning::None ? Way::Driver
                                                                                                        : Way::Staged;
}

/// Adds a piece that the driver moves with no help from our threads.
void add_direct(Route& route, const Piece& piece, Way way, const Situation& situation) {
  const bool is_send = situation.target.is_device;
  std::vector<Command>& commands = is_send ? route.sends : route.fetches;
  const bool needs_scratch = piece.source_layout != nullptr && !is_send;
  std::size_t step = needs_scratch ? situation.source.slot_size : piece.size;
  if (way == Way::Driver) {
    // These commands block, so the caller gets a turn between them to answer an interrupt.
    step = 256 * kMiB;
    route.window = 1;
  }
  if (needs_scratch) route.scratch_bytes = std::max(route.scratch_bytes, std::min(step, piece.size));
  for (std::size_t at = 0; at < piece.size; at += step) {
    const auto entries = [&]() -> Entries& {
      return is_send ? route.chunks.back().sends : route.chunks.back().fetches;
    };
    if (route.chunks.empty() || route.chunks.back().way != way || way == Way::Driver ||
        entries().count == kMostCommands) {
      route.chunks.push_back({.way = way});
      entries().first = commands.size();
    }
    const std::size_t size = std::min(step, piece.size - at);
    commands.push_back(
        {piece.source + (piece.source_layout != nullptr ? 0 : at), piece.target + at, size, piece.source_layout, at});
    ++entries().count;
    route.chunks.back().bytes += size;
  }
}

}  // namespace

Route plan(Pieces pieces, const Situation& situation) {
  Route route;
  if (pieces.empty()) return route;
  merge_neighbours(pieces, situation.target_is_new);

  const bool is_alone = pieces.size() == 1;
  std::size_t for_cpu = 0;
  for (const Piece& piece : pieces) {
    const Way way = choose_way(piece, situation, is_alone);
    if (way == Way::Staged || way == Way::Host) {
      pieces[for_cpu++] = piece;
    } else {
      add_direct(route, piece, way, situation);
      route.is_short =
          is_alone && situation.may_block && way != Way::OnDevice && piece.is_plain() && piece.size <= kLargestShort;
    }
  }
  pieces.resize(for_cpu);
  route.pieces = std::move(pieces);
  if (for_cpu > 0) plan_staging(route, situation);
  return route;
}

}  // namespace gpuferry::detail
