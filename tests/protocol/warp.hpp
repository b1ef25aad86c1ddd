// Warps of several CPU threads. Device headers that are included after this one use them, where a thread has joined
// one.

#pragma once

#include <array>
#include <barrier>

#include "gpuferry/kernel/live.h"

namespace gpuferry::test {

class Warp {
 public:
  Warp(gf_u32 id, gf_u32 lanes) : id_(id), lanes_(lanes), barrier_(lanes) {}

  void join(gf_u32 lane) {
    current = this;
    own_lane = lane;
  }

  static gf_u32 id() { return current != nullptr ? current->id_ : gf_warp_id(); }
  static gf_u32 count() { return current != nullptr ? current->lanes_ : 1; }
  static gf_u32 rank() { return own_lane; }
  static gf_u32 first(gf_u32 value) { return exchange(value)[0]; }

  static gf_u32 where(bool condition) {
    gf_u32 mask = 0;
    for (const gf_u32 bit : exchange(condition ? 1U << own_lane : 0)) mask |= bit;
    return mask;
  }

 private:
  static std::array<gf_u32, 32> exchange(gf_u32 value) {
    if (current == nullptr) return {value};
    current->values_.at(own_lane) = value;
    current->barrier_.arrive_and_wait();
    const auto values = current->values_;
    current->barrier_.arrive_and_wait();
    return values;
  }

  static inline thread_local Warp* current = nullptr;
  static inline thread_local gf_u32 own_lane = 0;

  gf_u32 id_;
  gf_u32 lanes_;
  std::barrier<> barrier_;
  std::array<gf_u32, 32> values_{};
};

}  // namespace gpuferry::test

// NOLINTBEGIN: they stand in for functions.
#define gf_warp_id() gpuferry::test::Warp::id()
#define gf_lanes_count(mask) gpuferry::test::Warp::count()
#define gf_lanes_rank(mask) gpuferry::test::Warp::rank()
#define gf_lanes_first(mask, value) gpuferry::test::Warp::first(value)
#define gf_lanes_where(mask, condition) gpuferry::test::Warp::where(condition)
#define gf_lanes_sync(mask) gpuferry::test::Warp::where(true)
// NOLINTEND
