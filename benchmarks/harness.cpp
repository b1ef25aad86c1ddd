#include "harness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

namespace bench {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

HostBytes::HostBytes(std::size_t size) : data_(static_cast<std::byte*>(std::malloc(size)), std::free), size_(size) {
  if (!data_) throw std::bad_alloc();
  static std::uint64_t state = 1;
  for (std::size_t at = 0; at + sizeof state <= size; at += sizeof state) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const std::uint64_t word = state ^ (state >> 32U);
    std::memcpy(data_.get() + at, &word, sizeof word);
  }
}

std::span<std::byte> HostBytes::next(std::size_t size) {
  if (position_ + size > size_) position_ = 0;
  const auto bytes = all().subspan(position_, size);
  position_ += std::max(size, 4 * kKiB);
  return bytes;
}

CudaMemory cuda_device_memory(std::size_t size) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, size));
  return {memory, cudaFree};
}

CudaMemory cuda_pinned_memory(std::size_t size) {
  void* memory = nullptr;
  check(cudaMallocHost(&memory, size));
  return {memory, cudaFreeHost};
}

void cuda_copy(void* target, const void* source, std::size_t size) {
  check(cudaMemcpy(target, source, size, cudaMemcpyDefault));
  check(cudaStreamSynchronize(nullptr));
}

double seconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<double> race(int repeats, const std::vector<std::function<void()>>& contestants) {
  constexpr int kWarmUps = 2;
  std::vector<std::vector<double>> times(contestants.size());
  for (int round = -kWarmUps; round < repeats; ++round) {
    for (std::size_t index = 0; index < contestants.size(); ++index) {
      const double time = seconds(contestants[index]);
      if (round >= 0) times[index].push_back(time);
    }
  }
  std::vector<double> medians;
  for (auto& list : times) {
    std::ranges::sort(list);
    medians.push_back(list[list.size() / 2]);
  }
  return medians;
}

void verify(const gpuferry::Tensor& tensor, std::span<const std::byte> expected) {
  const bool on_cuda = tensor.device().backend() == gpuferry::Backend::Cuda;
  const gpuferry::Tensor host = on_cuda || tensor.device().is_cpu() ? tensor : gpuferry::to_host(tensor);
  std::vector<std::byte> buffer(on_cuda ? std::min(expected.size(), 16 * kMiB) : 0);
  bool is_equal = tensor.nbytes() == expected.size();
  for (std::size_t at = 0; is_equal && at < expected.size(); at += 16 * kMiB) {
    const std::size_t size = std::min(16 * kMiB, expected.size() - at);
    const std::byte* actual = static_cast<const std::byte*>(host.data()) + at;
    if (on_cuda) cuda_copy(buffer.data(), actual, size);
    is_equal = std::memcmp(on_cuda ? buffer.data() : actual, &expected[at], size) == 0;
  }
  if (!is_equal) throw std::runtime_error("the wrong bytes arrived on " + tensor.device().name());
}

void report(const Row& row) {
  fmt::print(R"({{"work": "{}", "bytes": {}, "seconds": {}, "peer": "{}", "peer_seconds": {}}})"
             "\n",
             row.work, row.bytes, row.seconds, row.peer, row.peer_seconds);
  static_cast<void>(std::fflush(stdout));
}

}  // namespace bench
