#pragma once

#include <memory>

#include "gpuferry/tensor.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

/// Whether `object` is a `numpy.ndarray` and not a subclass. It does not import NumPy, whose BLAS starts threads.
bool is_ndarray(nb::handle object);

/// Describes an array for which `is_ndarray` holds. `owner` must keep it alive.
Tensor from_ndarray(nb::handle array, const std::shared_ptr<const void>& owner);

/// A host tensor as an array over the same memory, whose `base` is the tensor; the tensor itself if NumPy lacks its
/// type.
nb::object to_ndarray_if_possible(Tensor tensor);

/// The same for `Tensor.__array__`, which also serves the types of ml_dtypes, and throws for the rest.
nb::object to_ndarray(nb::handle tensor);

}  // namespace gpuferry::python
