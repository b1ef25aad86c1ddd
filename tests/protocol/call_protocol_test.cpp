// The device's source and the host's server, between CPU threads. This target is built with ThreadSanitizer.

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "live/call_server.hpp"
#include "warp.hpp"
// It must follow warp.hpp.
#include "gpuferry/kernel/call.h"

namespace gpuferry::test {
namespace {

using detail::CallLayout;

struct Wide {
  gf_u64 first;
  gf_u64 second;
};

/// Takes a caller's number and its count of calls, or a string, which it returns backwards and then forwards.
struct Handler final : detail::CallHandler {
  gf_status answer(std::size_t count, const std::byte* arguments, std::byte* results) override {
    for (std::size_t call = 0; call < count; ++call) {
      Wide value{};
      std::memcpy(&value, arguments + call * sizeof value, sizeof value);
      if (value.second != next.at(value.first)++) ++out_of_order;
      value = {value.second * 3, ~value.first};
      std::memcpy(results + call * sizeof value, &value, sizeof value);
    }
    return GF_OK;
  }

  gf_status answer(std::string_view request, std::string& reply) override {
    bytes += request.size();
    if (request.size() == 13) return GF_FAILED;
    reply.append(request.rbegin(), request.rend()).append(request);
    return GF_OK;
  }

  std::array<gf_u64, 64> next{};  // Not atomic: each caller is served by one thread.
  std::atomic<int> out_of_order{0};
  std::atomic<std::size_t> bytes{0};
};

/// Both blocks of a host function, with threads that serve it while the rig lives.
class Rig {
 public:
  Rig(const CallLayout& layout, std::size_t threads, bool is_batched = false, gf_u32 most_silence = ~0U)
      : shared_((GF_LIVE_HEADER_BYTES + layout.shared_bytes()) / 8),
        device_((GF_LIVE_HEADER_BYTES + layout.device_bytes()) / 8) {
    caller.handle.shared = reinterpret_cast<gf_u8*>(shared_.data());
    caller.handle.device = reinterpret_cast<gf_u8*>(device_.data());
    std::ranges::copy(layout.constants(), std::begin(caller.handle.constants));
    *gf_device_word(caller.handle, GF_LIVE_MOST_SILENCE) = most_silence;
    auto* const ports = reinterpret_cast<std::byte*>(shared_.data()) + GF_LIVE_HEADER_BYTES;
    for (std::size_t thread = 0; thread < threads; ++thread) {
      servers_.emplace_back([=, this](const std::stop_token& stop) {
        detail::CallServer server(layout, is_batched, ports, thread, threads, handler);
        for (bool is_last = false; !is_last; std::this_thread::yield()) {
          is_last = stop.stop_requested();
          server.serve();
        }
      });
    }
  }

  void drain() { servers_.clear(); }
  [[nodiscard]] gf_u32* word(gf_u32 offset) const { return gf_shared_word(caller.handle, offset); }

  gf_caller caller{};
  Handler handler;

 private:
  std::vector<std::uint64_t> shared_;
  std::vector<std::uint64_t> device_;
  std::vector<std::jthread> servers_;
};

template <class Body>
void on_threads(gf_u64 count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (gf_u64 thread = 0; thread < count; ++thread) threads.emplace_back(body, thread);
}

constexpr CallLayout kValues{sizeof(Wide), sizeof(Wide), 2};
constexpr CallLayout kStrings{GF_CALL_STRINGS, GF_CALL_STRINGS, 2};

TEST(CallProtocol, CallersThatSharePortsGetTheirOwnRepliesInOrder) {
  constexpr gf_u64 kCalls = GF_CALL_SEQUENCES;  // Each port's sequence wraps.
  for (const bool is_batched : {false, true}) {
    Rig rig(kValues, is_batched ? 1 : 2, is_batched);
    on_threads(4, [&](gf_u64 thread) {
      for (gf_u64 i = 0; i < kCalls; ++i) {
        const Wide argument{thread, i};
        Wide result{};
        if (i % 3 == 1) {
          ASSERT_EQ(gf_post(rig.caller, &argument), GF_OK);
          continue;
        }
        ASSERT_EQ(gf_call(rig.caller, &argument, &result), GF_OK);
        ASSERT_EQ(result.first, i * 3);
        ASSERT_EQ(result.second, ~thread);
      }
    });
    rig.drain();
    EXPECT_EQ(rig.handler.out_of_order, 0);
    for (int thread = 0; thread < 4; ++thread) EXPECT_EQ(rig.handler.next.at(thread), kCalls);
  }
}

TEST(CallProtocol, StringsOfEveryLengthArriveWhole) {
  Rig rig(kStrings, 2);
  std::atomic<std::size_t> sent{0};
  on_threads(3, [&](gf_u64 thread) {
    std::mt19937 random(thread);
    for (std::size_t size = thread; size < 1300; size += size < 15 ? 1 : 3) {
      std::string request(size, 0);
      for (char& byte : request) byte = static_cast<char>(random());
      const std::size_t room = size % 5 == 0 ? size : 2 * size + size % 2;
      std::string reply(room + 1, '#');
      gf_u64 got = 0;
      ASSERT_EQ(gf_post_bytes(rig.caller, request.data(), size), GF_OK);
      const gf_status status = gf_call_bytes(rig.caller, request.data(), size, reply.data(), room, &got);
      sent += 2 * size;
      std::string expected = size == 13 ? "" : std::string(request.rbegin(), request.rend()) + request;
      ASSERT_EQ(status, size == 13 ? GF_FAILED : room < 2 * size ? GF_TOO_LONG : GF_OK) << size;
      ASSERT_EQ(got, expected.size());
      expected.resize(room, '#');
      ASSERT_EQ(reply, expected + '#') << size;
    }
  });
  EXPECT_EQ(rig.handler.bytes, sent);
}

TEST(CallProtocol, WarpsOfDifferentWidthsShareAPort) {
  for (const bool is_batched : {false, true}) {
    Rig values({sizeof(Wide), sizeof(Wide), 1, 32}, 1, is_batched);
    const Rig strings({GF_CALL_STRINGS, GF_CALL_STRINGS, 1, 32}, 1);
    std::array<Warp, 3> warps{{{0, 32}, {1, 3}, {2, 1}}};
    on_threads(36, [&](gf_u64 thread) {
      warps.at(thread < 32 ? 0 : 1 + thread / 35).join(static_cast<gf_u32>(thread % 35 % 32));
      for (gf_u64 i = 0; i < (thread < 32 ? 4U : 16U); i += 2) {
        const Wide posted{thread, i};
        const Wide argument{thread, i + 1};
        Wide result{};
        EXPECT_EQ(gf_post(values.caller, &posted), GF_OK);
        EXPECT_EQ(gf_call(values.caller, &argument, &result), GF_OK);
        EXPECT_EQ(result.second, ~thread);

        // The first lane's string is sometimes the first to end.
        const std::size_t size = thread == 5 ? 13 : 14 * ((thread + i * 5) % 11) * (thread < 32 ? 1 : 9);
        const std::string request(size, static_cast<char>('A' + thread));
        std::string reply(2 * size, '#');
        gf_u64 got = 0;
        EXPECT_EQ(gf_post_bytes(strings.caller, request.data(), size), GF_OK);
        EXPECT_EQ(gf_call_bytes(strings.caller, request.data(), size, reply.data(), reply.size(), &got),
                  size == 13 ? GF_FAILED : GF_OK);
        EXPECT_EQ(reply.substr(0, got), size == 13 ? "" : request + request);
      }
    });
    EXPECT_EQ(values.handler.out_of_order, 0);
  }
}

TEST(CallProtocol, NoWordLastsUntilItsSequenceNumberComesBack) {
  const CallLayout layout{GF_CALL_STRINGS, GF_CALL_STRINGS, 1};
  Rig rig(layout, 1);
  std::string bytes(200, 'x');
  gf_u64 got = 0;
  ASSERT_EQ(gf_call_bytes(rig.caller, bytes.data(), 100, bytes.data(), 200, &got), GF_OK);
  for (gf_u32 i = 1; i < GF_CALL_SEQUENCES; ++i) ASSERT_EQ(gf_call_bytes(rig.caller, "", 0, nullptr, 0, &got), GF_OK);
  rig.drain();
  const auto* const words = reinterpret_cast<const gf_u64*>(rig.word(GF_LIVE_HEADER_BYTES));
  for (std::size_t i = 0; i < 2 * layout.area_words(); ++i)
    EXPECT_NE(gf_port_tag(words[i]) & GF_CALL_SEQUENCE_MASK, 1U);
}

void expect_each_to_get(const Rig& rig, gf_status status) {
  on_threads(4, [&](gf_u64 thread) {
    const Wide argument{thread, 0};
    Wide result{1, 1};
    EXPECT_EQ(gf_call(rig.caller, &argument, &result), status);
    EXPECT_EQ(result.first | result.second, 0U);
  });
  EXPECT_EQ(*rig.word(GF_LIVE_FAILURE), status);
}

TEST(CallProtocol, AStoppedHeartbeatEndsEveryWait) { expect_each_to_get(Rig(kValues, 0, false, 3), GF_TIMED_OUT); }

TEST(CallProtocol, AnAbortEndsEveryWait) {
  const Rig rig(kValues, 0);
  const std::jthread host([&] {
    while (gf_load_shared32(rig.word(GF_LIVE_WAITING)) == 0) std::this_thread::yield();
    gf_store_shared32(rig.word(GF_LIVE_PULSE), GF_ABORTED);
  });
  expect_each_to_get(rig, GF_ABORTED);
}

TEST(CallProtocol, OtherSizesAreRefused) {
  expect_each_to_get(Rig({sizeof(Wide), 8, 2}, 1), GF_MISMATCH);
  expect_each_to_get(Rig(kStrings, 1), GF_MISMATCH);
}

}  // namespace
}  // namespace gpuferry::test
