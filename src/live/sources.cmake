target_sources(gpuferry_objects PRIVATE
  live/channel.cpp
  live/channel_file.cpp
  live/channel_ring.cpp
  live/feed.cpp
  live/call_server.cpp
  live/finish.cpp
  live/heartbeat.cpp
  live/host_function.cpp
  live/live.cpp
  live/live_memory.cpp
  live/live_state.cpp
  live/log.cpp
  live/progress.cpp
)
