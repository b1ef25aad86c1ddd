#pragma once

#include <cstdint>

namespace gpuferry {

enum class MemoryKind : std::uint8_t {
  Device,  ///< The device's own memory. On `cpu`, ordinary host memory.
  Pinned,  ///< Host memory that gpuferry locked for a device's DMA.
};

}  // namespace gpuferry
