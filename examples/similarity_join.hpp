// The join's data and its kernel, which the benchmarks also time.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace join {

inline constexpr std::size_t kWidth = 16;

struct Match {
  std::uint32_t left;
  std::uint32_t right;
  float score;
};

/// A thread compares one left row with `span` right rows.
inline constexpr const char* kSource = R"(
#include "gpuferry/kernel/channel.h"

typedef struct { float4 parts[4]; } Row;
typedef struct { gf_u32 left, right; float score; } Match;

GF_FUNCTION float similarity(Row a, Row b) {
  float sum = 0;
  for (int k = 0; k < 4; ++k) {
    sum += a.parts[k].x * b.parts[k].x + a.parts[k].y * b.parts[k].y + a.parts[k].z * b.parts[k].z +
           a.parts[k].w * b.parts[k].w;
  }
  return sum;
}

GF_KERNEL void join(GF_ARRAY(const float, lefts), GF_ARRAY(const float, rights), gf_u32 rows, gf_u32 span, float least,
                    GF_HANDLE(gf_writer, matches)) {
  const gf_u32 left = gf_thread_id() % rows, first = gf_thread_id() / rows * span;
  const Row own = ((GF_GLOBAL const Row*)lefts)[left];
  Match found[32];
  gf_u32 count = 0;
  for (gf_u32 right = first, end = min(first + span, rows); right < end;) {
    for (count = 0; right < end && count < 32; ++right) {
      const Match match = {left, right, similarity(own, ((GF_GLOBAL const Row*)rights)[right])};
      if (match.score >= least) found[count++] = match;
    }
    // Pushing a few matches at once, from all threads of a warp together, is far cheaper than pushing each.
    if (gf_push_many(matches, found, count) != GF_OK) return;
  }
}
)";

/// Small whole numbers, so that scores are exact and the same on every device.
inline std::vector<float> random_rows(std::size_t rows, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> values(rows * kWidth);
  for (float& value : values) value = static_cast<float>(random() % 255) - 127;
  return values;
}

inline float similarity(const std::vector<float>& lefts, std::size_t left, const std::vector<float>& rights,
                        std::size_t right) {
  float sum = 0;
  for (std::size_t k = 0; k < kWidth; ++k) sum += lefts[left * kWidth + k] * rights[right * kWidth + k];
  return sum;
}

}  // namespace join
