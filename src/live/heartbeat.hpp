#pragma once

#include <memory>
#include <vector>

namespace gpuferry::detail {

class LiveState;

/// Has `state.beat` called every few milliseconds, by a thread that runs no user code and calls no driver. The thread
/// exists only while something is live.
void start_heartbeat(LiveState& state);

/// When it returns, `beat` is not running.
void stop_heartbeat(LiveState& state) noexcept;

/// All that have a heartbeat.
std::vector<std::shared_ptr<LiveState>> live_states();

}  // namespace gpuferry::detail
