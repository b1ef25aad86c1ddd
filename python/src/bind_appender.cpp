#include "bindings.hpp"
#include "gpuferry/appender.hpp"
#include "gpuferry/kernel.hpp"
#include "kernels.hpp"

namespace gpuferry::python {
namespace {

struct PyAppender {
  RawAppender raw;
  nb::object dtype;  ///< NumPy's, or `bytes`.
};

void construct(PyAppender* self, nb::handle dtype, nb::handle capacity, nb::handle device) {
  const bool has_strings = dtype.ptr() == reinterpret_cast<PyObject*>(&PyBytes_Type);
  nb::object described = has_strings ? nb::borrow(dtype) : from_package("_records", "record_dtype")(dtype);
  const auto type = has_strings ? std::nullopt : std::optional(as_record_type(described));
  const std::int64_t size = as_integer(capacity, "capacity");
  const Device chosen = as_device(device);
  new (self) PyAppender{unlocked([&] { return RawAppender(chosen, type, size); }), std::move(described)};
}

nb::object records(const PyAppender& self, nb::handle seconds) {
  const Timeout timeout = as_timeout(seconds);
  if (self.raw.type()) {
    Tensor host = unlocked([&] { return to_host(self.raw.tensor(timeout), {.timeout = timeout}); });
    return from_package("_records", "records_in")(nb::cast(std::move(host)), self.dtype);
  }
  nb::list all;
  for (const std::string& string : unlocked([&] { return self.raw.strings(timeout); })) {
    all.append(nb::bytes(string.data(), string.size()));
  }
  return all;
}

/// Binds a call that waits for the kernels.
template <auto kRead>
auto reading(const PyAppender& self, nb::handle seconds) {
  const Timeout timeout = as_timeout(seconds);
  return unlocked([&] { return (self.raw.*kRead)(timeout); });
}

}  // namespace

void bind_appender(nb::module_& module) {
  nb::class_<PyAppender>(module, "Appender",
                         "Device memory that kernels push records into, to be read after them.\n\n"
                         "`dtype` is NumPy's, or `bytes` for byte strings. After an overflow, reading raises\n"
                         "OutOfMemoryError, and `needed()` gives the capacity to `clear` it with.")
      .def("__init__", construct, "dtype"_a, "capacity"_a, "device"_a = nb::none())
      .def_prop_ro(
          "device", [](const PyAppender& self) { return Device(self.raw.device()); }, "Where it lives.")
      .def_ro("dtype", &PyAppender::dtype, "The type of a record.")
      .def_prop_ro(
          "capacity", [](const PyAppender& self) { return self.raw.capacity(); }, "In records; for strings, in bytes.")
      .def("needed", reading<&RawAppender::needed>, "timeout"_a = nb::none(),
           "The capacity that all pushes so far have asked for.")
      .def("records", records, "timeout"_a = nb::none(), "A copy on the host: a NumPy array, or a list of bytes.")
      .def("tensor", reading<&RawAppender::tensor>, "timeout"_a = nb::none(),
           "The records where they lie on the device: numbers, or else one row of bytes each.")
      .def("table", reading<&RawAppender::table>, "timeout"_a = nb::none(),
           "Records with named fields as a host table.")
      .def(
          "clear",
          [](const PyAppender& self, nb::handle capacity) {
            const auto size = capacity.is_none() ? std::nullopt : std::optional(as_integer(capacity, "capacity"));
            unlocked([&] { self.raw.clear(size); });
          },
          "capacity"_a = nb::none(), "Starts again, empty, and with a new capacity if one is given.")
      .def(
          "writer",
          [](const PyAppender& self, nb::handle stream) {
            const Device& device = self.raw.device();
            const Stream user = stream.is_none() ? default_stream(device) : as_stream(stream, device);
            return nb::cast(unlocked([&] { return self.raw.handle_for(user); })).attr("as_struct")();
          },
          "stream"_a = nb::none(), "The argument for a CuPy RawKernel launched on `stream`. Valid until `clear`.")
      .def("_kernel_handle", [](const PyAppender& self) { return self.raw.kernel_handle(); });
}

}  // namespace gpuferry::python
