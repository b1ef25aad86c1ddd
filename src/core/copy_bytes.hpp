#pragma once

#include <cstddef>

namespace gpuferry::detail {

/// `memcpy` with stores that bypass the cache, for a target that will not be read soon. The target's lines are not
/// fetched first, which leaves more of a core's few outstanding misses to the source.
void copy_streaming(std::byte* target, const std::byte* source, std::size_t size) noexcept;

}  // namespace gpuferry::detail
