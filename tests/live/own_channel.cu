// Channels and feeds in a user's own nvcc build. Exits with 77 where there is no CUDA device.

#include <gpuferry/gpuferry.hpp>
#include <iostream>
#include <numeric>
#include <vector>

namespace {

struct Colour {
  unsigned char parts[3];
};

__global__ void paint(gpuferry::Writer<Colour> colours, gpuferry::StringWriter words) {
  const auto i = static_cast<unsigned>(gf_thread_id());
  if (i % 5 == 0) {
    words.push("channel", i % 8);
  } else {
    colours.push(
        {{static_cast<unsigned char>(i), static_cast<unsigned char>(i >> 8), static_cast<unsigned char>(i >> 16)}});
  }
}

__global__ void square(gpuferry::Reader<int> in, gpuferry::Writer<int> out) {
  for (int number = 0; in.pop(number) == GF_OK;) {
    if (number < 0) __trap();
    out.push(number * number);
  }
}

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

template <class Body>
bool reports_the_trap(const Body& body) {
  try {
    body();
  } catch (const gpuferry::Error& error) {
    return error.code() == gpuferry::ErrorCode::Driver;
  }
  return false;
}

void push_from_divergent_lanes(const gpuferry::Device& gpu) {
  constexpr int kBlocks = 20'000;
  constexpr int kThreads = 44;  // The last warp of each block is partial.
  std::vector<int> times(kBlocks * kThreads);
  std::size_t letters = 0;
  const auto tally = [&](std::span<const Colour> batch) {
    for (const auto& [parts] : batch) ++times.at(parts[0] | parts[1] << 8 | parts[2] << 16);
  };
  const auto spell = [&](std::span<const std::string_view> batch) {
    for (const std::string_view word : batch) letters += std::string_view("channel").starts_with(word) * word.size();
  };
  const gpuferry::Channel<Colour> colours(gpu, tally, {.capacity = 1 << 16});
  const gpuferry::Channel<std::string_view> words(gpu, spell, {.capacity = 1 << 16});
  const cudaStream_t stream = nullptr;
  for (int round = 1; round <= 2; ++round) {
    paint<<<kBlocks, kThreads, 0, stream>>>(colours.writer(), words.writer());
    expect(cudaDeviceSynchronize() == cudaSuccess, "the kernel failed");
    gpuferry::finish(stream, colours, words);
    for (std::size_t i = 0; i < times.size(); ++i) expect(times[i] == (i % 5 == 0 ? 0 : round), "a record was lost");
    expect(letters == round * times.size() / 40 * 28, "a string was lost");
  }
}

/// Last, since a trap ruins the context.
void answer_until_a_trap(const gpuferry::Device& gpu) {
  const gpuferry::Feed<int> requests(gpu);
  const gpuferry::Channel<int> answers(gpu);
  const gpuferry::Stream stream(gpu);
  square<<<2, 40, 0, static_cast<cudaStream_t>(stream.native())>>>(requests.reader(), answers.writer());
  auto batches = answers.batches(stream, std::chrono::seconds(10));
  requests.push(7);
  auto batch = batches.begin();
  expect((*batch).size() == 1 && (*batch)[0] == 49, "the answer is wrong");
  requests.push(-1);
  expect(reports_the_trap([&] { ++batch; }), "the loop did not report the trap");
  expect(reports_the_trap([&] { gpuferry::finish(stream, requests, answers); }), "finish did not report the trap");
}

}  // namespace

int main() try {
  const gpuferry::Device gpu("cuda");
  push_from_divergent_lanes(gpu);
  if (std::getenv("CUDA_LAUNCH_BLOCKING") == nullptr) answer_until_a_trap(gpu);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  const auto* ours = dynamic_cast<const gpuferry::Error*>(&error);
  return ours != nullptr && ours->code() == gpuferry::ErrorCode::DeviceUnavailable ? 77 : 1;
}
