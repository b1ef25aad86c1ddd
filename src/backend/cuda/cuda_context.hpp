#pragma once

#include <memory>

#include "backend/context.hpp"
#include "backend/cuda/driver.hpp"

namespace gpuferry::detail::cuda {

/// Works in `context`, which stays its owner's.
std::unique_ptr<Context> open_context(CUcontext context, CUdevice device);

}  // namespace gpuferry::detail::cuda
