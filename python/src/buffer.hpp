#pragma once

#include "gpuferry/tensor.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

/// Waits until the host can read `tensor`. For one on a device, raises an error that names `to_host`.
void require_on_host(const Tensor& tensor);

/// The `bf_getbuffer` slot of `Tensor`.
int get_tensor_buffer(PyObject* self, Py_buffer* view, int flags) noexcept;

}  // namespace gpuferry::python
