#pragma once

#include <span>

#include "backend/program.hpp"

namespace gpuferry::detail {

/// Every file of include/gpuferry/kernel/, as it was when the library was built.
std::span<const Header> device_headers();

}  // namespace gpuferry::detail
