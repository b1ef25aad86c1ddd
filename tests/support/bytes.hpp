#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "gpuferry/tensor.hpp"

namespace gpuferry::test {

using Bytes = std::vector<std::uint8_t>;

Bytes random_bytes(std::size_t size, std::uint64_t seed = 1);

/// Whether a tensor, on whichever device, holds these bytes in row-major order. Names the first that differs.
testing::AssertionResult holds(const Tensor& tensor, std::span<const std::uint8_t> expected);

/// Whether `condition` comes true, for what happens in the background. It gives up only after a very long time.
bool eventually(const std::function<bool()>& condition);

}  // namespace gpuferry::test
