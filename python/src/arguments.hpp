#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gpuferry/device.hpp"
#include "gpuferry/dtype.hpp"
#include "gpuferry/stream.hpp"
#include "gpuferry/table.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

/// A `Device`, a name or a `torch.device`; None is the default device.
Device as_device(nb::handle device);

/// Any form of stream. One that does not say which device it is of, such as an integer, is taken to be of `device`.
Stream as_stream(nb::handle stream, const Device& device);

/// Seconds, or None.
Timeout as_timeout(nb::handle seconds);

/// A name, or a NumPy or PyTorch type.
DType as_dtype(nb::handle dtype);

/// An integer, or a sequence of them. `what` names the argument in errors.
std::int64_t as_integer(nb::handle value, const char* what);
std::vector<std::int64_t> as_dims(nb::handle values, const char* what);

/// A pointer or a driver's handle, given as an integer.
void* as_pointer(nb::handle value, const char* what);

/// The index of the column with this name or position. A negative position counts from the end.
std::size_t as_column_index(nb::handle key, const Schema& schema);

/// The columns of `table` that a sequence of names or positions lists.
Table select_columns(const Table& table, nb::handle keys);

nb::tuple to_tuple(std::span<const std::int64_t> values);

inline std::uintptr_t to_integer(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace gpuferry::python
