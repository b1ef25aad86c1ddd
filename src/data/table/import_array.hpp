#pragma once

#include <cstdint>

#include "data/table/frame.hpp"
#include "gpuferry/arrow_abi.h"

namespace gpuferry::detail {

/// How many buffers the C Data interface gives a layout; for a view, those beside its data buffers.
constexpr std::int64_t buffer_count(Layout layout) {
  switch (layout) {
    case Layout::Null:
    case Layout::RunEnd:
      return 0;
    case Layout::FixedList:
    case Layout::Struct:
    case Layout::SparseUnion:
      return 1;
    case Layout::Binary:
    case Layout::View:
    case Layout::ListView:
      return 3;
    default:
      return 2;
  }
}

/// Checks the structure of `root`, whose buffers are on `backend`, and appends it to `frame` as a batch.
/// It reads no buffer but the sizes of views.
void import_batch(const ArrowArray& root, Backend backend, Frame& frame);

}  // namespace gpuferry::detail
