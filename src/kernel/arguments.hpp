#pragma once

#include <span>
#include <vector>

#include "backend/program.hpp"
#include "gpuferry/kernel.hpp"

namespace gpuferry::detail {

/// A launch's arguments, matched with the kernel's parameters.
struct BoundArguments {
  std::vector<DriverArgument> values;  ///< One for each parameter.
  std::vector<Tensor> tensors;
  std::vector<const KernelHandle*> handles;
};

/// Changes nothing. Throws `InvalidArgument`, naming the argument that does not suit its parameter.
BoundArguments bind_arguments(const Device& device, std::span<const Parameter> parameters,
                              std::span<const KernelArgument> arguments);

/// Throws `InvalidArgument` for a launch that the kernel cannot have. The grid may be empty.
Geometry geometry_of(const Launch& how, const KernelLimits& limits);

}  // namespace gpuferry::detail
