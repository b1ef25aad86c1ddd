#pragma once

#include <memory>

#include "backend/context.hpp"
#include "backend/opencl/driver.hpp"

namespace gpuferry::detail::opencl {

/// A counted reference to a context.
using SharedContext = std::shared_ptr<std::remove_pointer_t<cl_context>>;

std::unique_ptr<Context> open_context(SharedContext context, cl_device_id device);

}  // namespace gpuferry::detail::opencl
