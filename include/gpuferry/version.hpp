#pragma once

#include <string_view>

#include "gpuferry/export.h"

namespace gpuferry {

/// The library's version, as "major.minor.patch".
GPUFERRY_API std::string_view version() noexcept;

}  // namespace gpuferry
