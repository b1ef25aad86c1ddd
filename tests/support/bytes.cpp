#include "support/bytes.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "gpuferry/transfer.hpp"

namespace gpuferry::test {

Bytes random_bytes(std::size_t size, std::uint64_t seed) {
  Bytes bytes(size + sizeof seed);
  std::uint8_t* const data = bytes.data();
  for (std::size_t at = 0; at < size; at += sizeof seed) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    const std::uint64_t word = seed ^ (seed >> 32U);
    std::memcpy(data + at, &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

testing::AssertionResult holds(const Tensor& tensor, std::span<const std::uint8_t> expected) {
  if (tensor.nbytes() != expected.size())
    return testing::AssertionFailure() << "it has " << tensor.nbytes() << " bytes";
  const Tensor host = tensor.device().is_cpu() && tensor.contiguous() ? tensor : to_host(tensor);
  const auto* const actual = static_cast<const std::uint8_t*>(host.data());
  if (expected.empty() || std::memcmp(actual, expected.data(), expected.size()) == 0)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "byte "
                                     << std::mismatch(actual, actual + expected.size(), expected.begin()).first - actual
                                     << " of " << expected.size() << " differs";
}

bool eventually(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

}  // namespace gpuferry::test
