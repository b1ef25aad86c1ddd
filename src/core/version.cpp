#include "gpuferry/version.hpp"

namespace gpuferry {

std::string_view version() noexcept { return GPUFERRY_VERSION; }

}  // namespace gpuferry
