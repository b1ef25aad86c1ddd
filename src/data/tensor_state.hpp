#pragma once

#include <cstdint>
#include <memory>

#include "core/address.hpp"
#include "data/extents.hpp"
#include "gpuferry/tensor.hpp"
#include "memory/storage.hpp"
#include "transfer/ticket.hpp"

namespace gpuferry::detail {

struct TensorState {
  StoragePtr storage;
  Address address;  ///< Of the first element.
  DType dtype;
  Extents extents;
  bool read_only = false;
  bool byte_swapped = false;
  TicketPtr ticket;
};

/// A contiguous tensor at `address`, which lies in `storage`.
Tensor make_tensor(StoragePtr storage, Address address, DType dtype, Dims shape, TicketPtr ticket = nullptr,
                   bool read_only = false);

}  // namespace gpuferry::detail
