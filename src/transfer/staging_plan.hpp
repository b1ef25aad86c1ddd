#pragma once

#include "transfer/planner.hpp"

namespace gpuferry::detail {

/// The most commands in a chunk, so that enqueuing one is brief and never fills a driver's queue.
inline constexpr std::size_t kMostCommands = 64;

/// Cuts `route.pieces`, which all pass through the CPU, into chunks that fit a slot and parts for the threads.
void plan_staging(Route& route, const Situation& situation);

}  // namespace gpuferry::detail
