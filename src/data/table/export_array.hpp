#pragma once

#include "data/table/frame.hpp"
#include "gpuferry/arrow_abi.h"

namespace gpuferry::detail {

/// See `Table::export_to`.
void export_frame(const Frame& frame, ArrowArray* out);
void export_frame(const Frame& frame, ArrowArrayStream* out);
void export_frame(const Frame& frame, ArrowDeviceArray* out);
void export_frame(const Frame& frame, ArrowDeviceArrayStream* out);

/// The device of an array that we exported; null for any other array.
const Device* exporting_device(const ArrowArray& array) noexcept;

}  // namespace gpuferry::detail
