#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "live/call_ports.hpp"

namespace gpuferry::detail {

/// What runs the calls.
class CallHandler {
 public:
  CallHandler() = default;
  virtual ~CallHandler() = default;
  CallHandler(const CallHandler&) = delete;
  CallHandler& operator=(const CallHandler&) = delete;

  virtual gf_status answer(std::size_t count, const std::byte* arguments, std::byte* results) = 0;
  virtual gf_status answer(std::string_view request, std::string& reply) = 0;
};

/// Serves one thread's share of the ports for one run. It never waits, and knows nothing of drivers.
class alignas(128) CallServer {
 public:
  CallServer(const CallLayout& layout, bool is_batched, std::byte* shared, std::size_t thread, std::size_t threads,
             CallHandler& handler);

  /// Looks at each port at least once. Returns whether any moved on.
  bool serve();

 private:
  /// One lane's call with a byte string: first the request, then the reply.
  struct Message {
    std::string bytes;
    std::uint64_t size = 0;
    std::uint64_t room = 0;
    gf_status status = GF_OK;
  };

  /// The exchanges on one port that make up its lanes' calls with byte strings.
  struct Conversation {
    std::vector<Message> messages;
    std::size_t rounds = 0;
    bool is_replying = false;
  };

  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  bool serve_port(std::size_t index);
  bool serve_batch();
  bool read_arguments(const CallPort& port, std::size_t first);
  void write_result(CallPort& port, std::size_t lane, const std::byte* result, gf_status status) const;
  bool serve_values(CallPort& port);
  bool serve_strings(CallPort& port, Conversation& conversation);
  static bool read_strings(const CallPort& port, Conversation& conversation, bool& has_more);
  static void write_strings(CallPort& port, Conversation& conversation);

  [[nodiscard]] std::byte* arguments() noexcept { return reinterpret_cast<std::byte*>(arguments_.data()); }
  [[nodiscard]] std::byte* results() noexcept { return reinterpret_cast<std::byte*>(results_.data()); }

  CallLayout layout_;
  bool is_batched_;
  CallHandler* handler_;
  std::vector<CallPort> ports_;
  std::size_t last_served_ = 0;
  std::vector<Line> arguments_;
  std::vector<Line> results_;
  std::vector<CallPort*> batch_;
  std::vector<Conversation> conversations_;
};

}  // namespace gpuferry::detail
