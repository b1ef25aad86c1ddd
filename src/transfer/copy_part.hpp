#pragma once

#include <cstddef>

#include "transfer/route.hpp"

namespace gpuferry::detail {

/// The CPU's share of a transfer: makes one part's bytes. A slot is null at an end that is host memory.
void copy_part(const Route& route, const Part& part, std::byte* source_slot, std::byte* target_slot);

}  // namespace gpuferry::detail
