#include "numpy.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>
#include <string>
#include <type_traits>

#include "arguments.hpp"
#include "gpuferry/error.hpp"

namespace gpuferry::python {
namespace {

static_assert(std::is_same_v<npy_intp, std::int64_t>, "shapes and strides are shared without conversion");

PyTypeObject* ndarray_type = nullptr;

void load_numpy() {
  if (ndarray_type != nullptr) return;
  if (_import_array() < 0) throw nb::python_error();
  ndarray_type = &PyArray_Type;
}

DType dtype_from(PyArrayObject* array) {
  const int number = PyArray_TYPE(array);
  const auto sized = [&](DType::Kind kind) {
    return DType{.kind = kind, .bits = static_cast<std::uint8_t>(PyArray_ITEMSIZE(array) * 8)};
  };
  if (number == NPY_FLOAT || number == NPY_DOUBLE || number == NPY_HALF) return sized(DType::Kind::Float);
  if (PyTypeNum_ISSIGNED(number)) return sized(DType::Kind::Int);
  if (PyTypeNum_ISUNSIGNED(number)) return sized(DType::Kind::UInt);
  if (number == NPY_CFLOAT || number == NPY_CDOUBLE) return sized(DType::Kind::Complex);
  if (number == NPY_BOOL) return sized(DType::Kind::Bool);
  return as_dtype(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
}

int type_number(DType dtype) {
  static constexpr std::pair<DType, int> kTypes[] = {
      {dtype_of<float>, NPY_FLOAT32},
      {dtype_of<double>, NPY_FLOAT64},
      {{.kind = DType::Kind::Float, .bits = 16}, NPY_FLOAT16},
      {dtype_of<std::int64_t>, NPY_INT64},
      {dtype_of<std::int32_t>, NPY_INT32},
      {dtype_of<std::int16_t>, NPY_INT16},
      {dtype_of<std::int8_t>, NPY_INT8},
      {dtype_of<std::uint64_t>, NPY_UINT64},
      {dtype_of<std::uint32_t>, NPY_UINT32},
      {dtype_of<std::uint16_t>, NPY_UINT16},
      {dtype_of<std::uint8_t>, NPY_UINT8},
      {dtype_of<bool>, NPY_BOOL},
      {dtype_of<std::complex<float>>, NPY_COMPLEX64},
      {dtype_of<std::complex<double>>, NPY_COMPLEX128},
  };
  for (const auto& [type, number] : kTypes) {
    if (type == dtype) return number;
  }
  return NPY_NOTYPE;
}

/// Takes over the reference to `type`.
nb::object view(nb::handle object, PyArray_Descr* type) {
  const auto& tensor = nb::cast<const Tensor&>(object);
  // NumPy would allocate for a null pointer, and ignore the flags.
  alignas(16) static char nothing = 0;
  void* data = tensor.size() == 0 ? &nothing : tensor.data();
  nb::object array = checked(PyArray_NewFromDescr(ndarray_type, type, static_cast<int>(tensor.shape().size()),
                                                  tensor.shape().data(), tensor.strides().data(), data,
                                                  tensor.read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), object.inc_ref().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace

bool is_ndarray(nb::handle object) {
  if (ndarray_type == nullptr && std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray") == 0) load_numpy();
  return Py_TYPE(object.ptr()) == ndarray_type;
}

Tensor from_ndarray(nb::handle array, const std::shared_ptr<const void>& owner) {
  auto* fields = reinterpret_cast<PyArrayObject*>(array.ptr());
  const DType dtype = dtype_from(fields);
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(fields));
  return Tensor::adopt(Device::cpu(), PyArray_DATA(fields), dtype, Dims(PyArray_DIMS(fields), rank),
                       {.strides = Dims(PyArray_STRIDES(fields), rank),
                        .owner = owner,
                        .read_only = !PyArray_ISWRITEABLE(fields),
                        .byte_swapped = PyArray_ISBYTESWAPPED(fields)});
}

nb::object to_ndarray_if_possible(Tensor tensor) {
  const int number = type_number(tensor.dtype());
  nb::object object = nb::cast(std::move(tensor));
  if (number == NPY_NOTYPE) return object;
  load_numpy();
  return view(object, PyArray_DescrFromType(number));
}

nb::object to_ndarray(nb::handle tensor) {
  load_numpy();
  const DType dtype = nb::cast<const Tensor&>(tensor).dtype();
  if (const int number = type_number(dtype); number != NPY_NOTYPE) return view(tensor, PyArray_DescrFromType(number));
  nb::object type = from_package("_dtype", "extended_numpy_dtype")(decode(dtype.name()));
  return view(tensor, reinterpret_cast<PyArray_Descr*>(type.release().ptr()));
}

}  // namespace gpuferry::python
