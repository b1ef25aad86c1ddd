#pragma once

#include <nanobind/stl/optional.h>

#include <optional>

#include "arguments.hpp"
#include "gpuferry/dlpack.hpp"
#include "gpuferry/receipt.hpp"
#include "interpreter.hpp"

namespace gpuferry::python {

using namespace nb::literals;

void bind_device(nb::module_& module);
void bind_receipt(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_table(nb::module_& module);
void bind_transfer(nb::module_& module);

/// Binds what tensors, columns and tables all have.
template <class Class>
void bind_residence(nb::class_<Class>& type) {
  type.def_prop_ro(
      "device", [](const Class& self) { return Device(self.device()); }, "Where it lives. Host memory is on cpu.");
  type.def_prop_ro(
      "receipt",
      [](const Class& self) -> std::optional<Receipt> {
        const Receipt* receipt = unlocked([&] { return self.receipt(); });
        if (receipt == nullptr) return std::nullopt;
        return *receipt;
      },
      "The record of the transfer that made it, or None if none did. Waits for that transfer.");
  type.def(
      "record_stream",
      [](const Class& self, nb::handle stream) {
        const Stream user = as_stream(stream, self.device());
        unlocked([&] { self.record_stream(user); });
      },
      "stream"_a,
      "Says that `stream` will use this memory.\n\n"
      "The stream waits until the data is complete, and the memory is not reused until the stream has finished.");
}

/// Binds DLPack and the CUDA array interface, for tensors and columns.
template <class Class>
void bind_array_exports(nb::class_<Class>& type) {
  type.def(
      "__dlpack__",
      [](nb::handle self, nb::handle stream, nb::handle max_version, nb::handle dl_device, nb::handle copy) {
        return from_package("_exports", "dlpack")(self, stream, max_version, dl_device, copy);
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
      "copy"_a = nb::none(), "A DLPack capsule that shares the memory, ordered on the consumer's `stream`.");
  type.def(
      "__dlpack_device__",
      [](const Class& self) {
        const DLPackDevice device = to_dlpack_device(self.device());
        return nb::make_tuple(device.type, device.id);
      },
      "DLPack's type and index of the device.");
  type.def_prop_ro(
      "__cuda_array_interface__",
      [](nb::handle self) { return from_package("_exports", "cuda_array_interface")(self); },
      "Version 3 of the CUDA array interface. Only data on a CUDA device has it. Waits until the data is complete.");
}

}  // namespace gpuferry::python
