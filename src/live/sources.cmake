target_sources(gpuferry_objects PRIVATE
  live/finish.cpp
  live/heartbeat.cpp
  live/live.cpp
  live/live_memory.cpp
  live/live_state.cpp
)
