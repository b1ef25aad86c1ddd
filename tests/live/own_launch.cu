// Host functions in a user's own nvcc build. Exits with 77 where there is no CUDA device.

#include <cstdint>
#include <gpuferry/gpuferry.hpp>
#include <iostream>
#include <vector>

namespace {

using gpuferry::Caller;
using gpuferry::HostFunction;

struct Triple {
  char letters[3];
};

__global__ void diverge(Caller<double(char, std::int64_t, short)> mix, Caller<Triple()> name, Caller<void(int)> note,
                        int* right) {
  const int i = static_cast<int>(gf_thread_id());
  if (i % 3 == 0) {
    const auto reply = mix(static_cast<char>(i % 100), -i, 7);
    right[i] = reply && reply.value == i % 100 - i * 0.5 + 7;
  } else if (i % 3 == 1) {
    right[i] = name().value.letters[2] == 'c';
  } else {
    right[i] = i % 2 == 0 ? note.post(i) == GF_OK : static_cast<bool>(note(i));
  }
}

__global__ void use_stale(Caller<void(int)> note, int* status) { *status = static_cast<int>(note.post(1)); }

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

void run(const gpuferry::Device& gpu) {
  constexpr int kBlocks = 9000;
  constexpr int kThreads = 45;  // The last warp of each block is partial.
  std::int64_t noted = 0;
  const HostFunction<double(char, std::int64_t, short)> mix(
      gpu, [](char a, std::int64_t b, short c) { return a + static_cast<double>(b) / 2 + c; }, {.threads = 2});
  const HostFunction<Triple()> name(gpu, [] { return Triple{{'a', 'b', 'c'}}; });
  const HostFunction<void(int)> note(gpu, [&](int value) { noted += value; });

  const gpuferry::Tensor right = gpuferry::empty({kBlocks * kThreads}, gpuferry::dtype_of<int>, gpu);
  std::vector<int> found(kBlocks * kThreads);
  cudaStream_t stream = nullptr;
  for (int round = 0; round < 2; ++round) {
    diverge<<<kBlocks, kThreads, 0, stream>>>(mix.caller(), name.caller(), note.caller(), right.data<int>());
    expect(cudaDeviceSynchronize() == cudaSuccess, "the kernel failed");
    gpuferry::finish(stream, mix, name, note);
    gpuferry::to_host(right, gpuferry::Tensor::borrow(found));
    expect(found == std::vector<int>(found.size(), 1), "a caller got a wrong reply");
    for (int i = 2; i < kBlocks * kThreads; i += 3) noted -= i;
    expect(noted == 0, "a call was lost or repeated");
    expect(cudaStreamCreate(&stream) == cudaSuccess, "no stream");
  }

  const auto stale = note.caller();
  gpuferry::finish(stream, std::chrono::seconds(10), note);
  use_stale<<<1, 1>>>(stale, right.data<int>());
  gpuferry::to_host(right, gpuferry::Tensor::borrow(found));
  expect(found[0] == GF_NOT_SERVED, "a caller from before finish was not refused");
}

}  // namespace

int main() try {
  run(gpuferry::Device("cuda"));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  const auto* ours = dynamic_cast<const gpuferry::Error*>(&error);
  return ours != nullptr && ours->code() == gpuferry::ErrorCode::DeviceUnavailable ? 77 : 1;
}
