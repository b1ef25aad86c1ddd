// Finds all pairs of similar rows in one pass. Nobody knows how many there are, and they far outgrow their channel.

#include "similarity_join.hpp"

#include <gpuferry/gpuferry.hpp>
#include <iostream>

namespace gf = gpuferry;
using join::Match;

int main() try {
  constexpr std::uint32_t kRows = 2048;
  constexpr std::uint32_t kSpan = 256;
  constexpr float kLeast = 35000;
  constexpr std::size_t kCapacity = 96 << 10;
  const std::vector<float> lefts = join::random_rows(kRows, 1);
  const std::vector<float> rights = join::random_rows(kRows, 2);

  const gf::Device gpu;
  const gf::Kernel kernel(gpu, join::kSource, "join");
  const gf::Stream stream(gpu);

  std::vector<Match> found;
  const gf::Channel<Match> matches(
      gpu, [&](std::span<const Match> batch) { found.insert(found.end(), batch.begin(), batch.end()); },
      {.capacity = kCapacity});
  kernel.launch({.threads = kRows * (kRows / kSpan), .stream = stream}, gf::to_device(gf::Tensor::borrow(lefts), gpu),
                gf::to_device(gf::Tensor::borrow(rights), gpu), kRows, kSpan, kLeast, matches);
  gf::finish(stream, matches);

  // Each similar pair must have come once, with its score, and no other.
  std::vector<int> times(kRows * kRows);
  std::size_t wrong = 0;
  for (const Match& match : found) {
    ++times.at(match.left * kRows + match.right);
    wrong += match.score != join::similarity(lefts, match.left, rights, match.right) ? 1 : 0;
  }
  for (std::size_t pair = 0; pair < times.size(); ++pair) {
    wrong += times[pair] != (join::similarity(lefts, pair / kRows, rights, pair % kRows) >= kLeast ? 1 : 0) ? 1 : 0;
  }
  std::cout << found.size() << " matches on " << gpu.name() << ", " << found.size() * sizeof(Match) / kCapacity
            << " times the channel's size; " << wrong << " wrong\n";
  return wrong == 0 && !found.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
