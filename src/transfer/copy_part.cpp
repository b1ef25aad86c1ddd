#include "transfer/copy_part.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "core/copy_bytes.hpp"
#include "core/strided.hpp"

namespace gpuferry::detail {
namespace {

void gather_and_scatter(const Piece& piece, ByteRange output) {
  std::array<std::byte, 16384> dense;
  for (std::size_t at = output.begin; at < output.end; at += dense.size()) {
    const ByteRange range{at, std::min(output.end, at + dense.size())};
    gather(*piece.source_layout, piece.source.pointer(), dense.data(), range);
    scatter(*piece.target_layout, piece.target.pointer(), dense.data(), range);
  }
}

}  // namespace

void copy_part(const Route& route, const Part& part, std::byte* source_slot, std::byte* target_slot) {
  for (const Segment& segment : std::span(route.segments).subspan(part.segments.first, part.segments.count)) {
    const Piece& piece = route.pieces[segment.piece];
    const ByteRange output = segment.output;
    const Address source = source_slot != nullptr ? Address{source_slot, segment.source_offset} : piece.source;
    std::byte* const target =
        target_slot != nullptr ? target_slot + segment.target_offset : (piece.target + output.begin).pointer();
    // What came from a device was gathered there.
    const bool gathers = piece.source_layout != nullptr && source_slot == nullptr;

    if (segment.padding != 0) std::memset(target - segment.padding, 0, segment.padding);
    if (piece.transform != nullptr) {
      piece.transform->apply(source, target, output);
    } else if (gathers && piece.target_layout != nullptr) {
      gather_and_scatter(piece, output);
    } else if (gathers) {
      gather(*piece.source_layout, source.pointer(), target, output);
    } else if (piece.target_layout != nullptr) {
      scatter(*piece.target_layout, piece.target.pointer(), (source + output.begin).pointer(), output);
    } else if (part.streams_stores) {
      copy_streaming(target, (source + output.begin).pointer(), output.size());
    } else {
      std::memcpy(target, (source + output.begin).pointer(), output.size());
    }
  }
}

}  // namespace gpuferry::detail
