// Calls from a running kernel to the host, beside a bare mailbox and beside ending the kernel and launching it again.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <stdexcept>

#include "harness.hpp"

namespace bench {
namespace {

using gpuferry::Device;
using Word = std::uint64_t;
using Function = gpuferry::HostFunction<Word(Word)>;
using Caller = gpuferry::Caller<Word(Word)>;

constexpr int kTrips = 20000;
constexpr std::size_t kCallBytes = 2 * sizeof(Word);

__host__ __device__ Word scrambled(Word key) { return (key ^ key >> 29U) * 0x9E3779B97F4A7C15ULL; }

__device__ Word nanoseconds() {
  Word now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/// Writes each trip's seconds, or -1 if it went wrong. The cycle counter is fine, and the timer gives its rate.
template <class Trip>
__device__ void time_trips(float* times, const Trip& trip) {
  const Word start = nanoseconds();
  const long long first = clock64();
  for (unsigned i = 0; i < kTrips; ++i) {
    const long long before = clock64();
    const bool is_right = trip(i + 1);
    times[i] = is_right ? static_cast<float>(clock64() - before) : -1;
  }
  const float cycle = static_cast<float>(nanoseconds() - start) * 1e-9F / static_cast<float>(clock64() - first);
  for (int i = 0; i < kTrips; ++i) times[i] *= cycle;
}

__global__ void call_one_by_one(Caller function, float* times) {
  time_trips(times, [&](unsigned i) { return function(i).value == scrambled(i); });
}

__global__ void use_mailbox(volatile unsigned* box, float* times) {
  time_trips(times, [&](unsigned i) {
    box[0] = i;
    while (box[32] != i) {
    }
    return true;
  });
}

__global__ void ask_and_end(Word* words) { words[0] = words[1] + 1; }

__global__ void call_from_all(Caller function, Word each, unsigned long long* wrong) {
  const Word first = gf_thread_id() * each;
  for (Word key = first; key < first + each; ++key) {
    const auto reply = function(key);
    if (!reply || reply.value != scrambled(key)) atomicAdd(wrong, 1);
  }
}

std::vector<float> sorted_times(const CudaMemory& memory) {
  std::vector<float> times(kTrips);
  cuda_copy(times.data(), memory.get(), times.size() * sizeof(float));
  std::ranges::sort(times);
  if (times.front() < 0) throw std::runtime_error("a call got a wrong reply");
  return times;
}

std::vector<float> time_mailbox(const CudaMemory& times) {
  const CudaMemory pinned = cuda_pinned_memory(4096);
  auto* const box = static_cast<volatile unsigned*>(pinned.get());
  box[0] = 0;
  box[32] = 0;
  use_mailbox<<<1, 1>>>(box, static_cast<float*>(times.get()));
  check(cudaGetLastError());
  for (unsigned i = 1; i <= kTrips; ++i) {
    while (box[0] != i) {
    }
    box[32] = i;
  }
  return sorted_times(times);
}

double time_relaunch() {
  const CudaMemory pinned = cuda_pinned_memory(kCallBytes);
  const CudaMemory memory = cuda_device_memory(kCallBytes);
  auto* const host = static_cast<Word*>(pinned.get());
  auto* const words = static_cast<Word*>(memory.get());
  return race(2001, {[&] {
                ask_and_end<<<1, 1>>>(words);
                check(cudaMemcpyAsync(host, words, sizeof(Word), cudaMemcpyDeviceToHost));
                check(cudaStreamSynchronize(nullptr));
                host[1] = scrambled(host[0]);
                check(cudaMemcpyAsync(words + 1, host + 1, sizeof(Word), cudaMemcpyHostToDevice));
              }})[0];
}

void one_call(const Device& gpu) {
  const CudaMemory times = cuda_device_memory(kTrips * sizeof(float));
  const double relaunch = time_relaunch();
  const std::vector<float> mailbox = time_mailbox(times);
  const Function function(gpu, [](Word key) { return scrambled(key); });
  call_one_by_one<<<1, 1>>>(function.caller(), static_cast<float*>(times.get()));
  check(cudaGetLastError());
  gpuferry::finish(nullptr, function);
  const std::vector<float> ours = sorted_times(times);
  constexpr int kMedian = kTrips / 2;
  constexpr int kP99 = kTrips / 100 * 99;
  report({"one call", kCallBytes, ours[kMedian], "bare mailbox", mailbox[kMedian]});
  report({"one call", kCallBytes, ours[kMedian], "end and relaunch", relaunch});
  report({"one call, p99", kCallBytes, ours[kP99], "bare mailbox, p99", mailbox[kP99]});
}

/// Every key from 0 up is sent once. The kernel checks each reply, and the host the count and a checksum of the keys.
void many_calls(const Device& gpu, std::size_t threads, Word at_least, const std::string& work) {
  struct alignas(128) Tally {
    Word count = 0;
    Word sum = 0;
  };
  std::vector<Tally> tallies(threads);
  std::atomic<std::size_t> taken{0};
  const Function function(gpu,
                          [&](Word key) {
                            thread_local Tally& tally = tallies.at(taken++);
                            ++tally.count;
                            tally.sum += scrambled(key);
                            return scrambled(key);
                          },
                          {.threads = threads});
  int blocks = 0;
  int processors = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, call_from_all, 256, 0));
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, gpu.info().index));
  blocks *= processors;
  const Word each = at_least / (Word{256} * blocks) + 1;
  const Word calls = each * 256 * blocks;

  const CudaMemory counter = cuda_device_memory(sizeof(Word));
  check(cudaMemset(counter.get(), 0, sizeof(Word)));
  const double taken_seconds = seconds([&] {
    call_from_all<<<blocks, 256>>>(function.caller(), each, static_cast<unsigned long long*>(counter.get()));
    check(cudaGetLastError());
    gpuferry::finish(nullptr, function);
  });

  Word wrong = 0;
  cuda_copy(&wrong, counter.get(), sizeof wrong);
  Tally left{calls, 0};
  for (Word key = 0; key < calls; ++key) left.sum += scrambled(key);
  for (const Tally& tally : tallies) left = {left.count - tally.count, left.sum - tally.sum};
  if (wrong != 0 || left.count != 0 || left.sum != 0)
    throw std::runtime_error("calls were lost, repeated or misdelivered");
  report({work, calls * kCallBytes, taken_seconds, "100 million calls a second", static_cast<double>(calls) / 1e8});
}

}  // namespace

void calls(const Device& gpu) {
  one_call(gpu);
  many_calls(gpu, 1, 20'000'000, "a full GPU calling, 1 thread");
  many_calls(gpu, 4, 100'000'000, "a full GPU calling, 4 threads");
}

void call_soak(const Device& gpu) { many_calls(gpu, 4, 1'000'000'000, "10^9 calls, checksummed"); }

}  // namespace bench
