#pragma once

#include <variant>

#include "gpuferry/column.hpp"
#include "gpuferry/table.hpp"
#include "gpuferry/tensor.hpp"

namespace gpuferry {

/// Anything that can be moved.
using Data = std::variant<Tensor, Column, Table>;

}  // namespace gpuferry
