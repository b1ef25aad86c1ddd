#include <mutex>
#include <numeric>
#include <set>

#include "live/calls.hpp"

namespace gpuferry::test {
namespace {

GPUFERRY_SUITE(HostFunctions, CallTest);

using std::int64_t;

int64_t scaled(const Device& device, int64_t on_gpu, int64_t on_cpu) { return device.info().is_gpu ? on_gpu : on_cpu; }

TEST_P(HostFunctions, DivergentCallersInPartialWarpsGetTheirOwnRepliesTwice) {
  const Kernel kernel(device(), R"(#include <gpuferry/kernel/call.h>
    typedef struct { gf_u8 small; gf_i64 large; gf_i16 medium; } Mixed;
    GF_KERNEL void run(GF_HANDLE(gf_caller, even), GF_HANDLE(gf_caller, odd), GF_HANDLE(gf_caller, mix),
                       GF_ARRAY(gf_i64, out)) {
      const gf_i64 i = gf_thread_id();
      gf_i64 sum = 0;
      for (gf_i64 round = 0; round < i % 3; ++round) {
        gf_i64 value;
        if (i % 5 == 0) {
          const Mixed mixed = {(gf_u8)round, i, -2};
          gf_i16 small;
          if (gf_call(mix, &mixed, &small) != GF_OK) return;
          value = small;
        } else if (gf_call(i % 2 ? odd : even, &i, &value) != GF_OK) {
          return;
        }
        sum += value;
      }
      out[i] = sum;
    })",
                      "run");
  const Lookup even(device(), [](int64_t key) { return key << 33U; });
  const Lookup odd(device(), [](int64_t key) { return -key; }, {.threads = 2});
  const HostFunction<std::int16_t(std::uint8_t, int64_t, std::int16_t)> mix(
      device(),
      [](int round, int64_t key, int factor) { return static_cast<std::int16_t>(key % 1000 * factor + round); });

  const int64_t blocks = scaled(device(), 12000, 3);
  std::vector<int64_t> expected(blocks * 37);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t round = 0; round < i % 3; ++round) {
      expected[i] += i % 5 == 0 ? i % 1000 * -2 + round : i % 2 != 0 ? -i : i << 33U;
    }
  }
  for (int use = 0; use < 2; ++use) {
    const std::vector<int64_t> junk(expected.size(), 77);
    const Tensor result = to_device(Tensor::borrow(junk), device());
    kernel.launch({.grid = blocks, .block = 37}, even, odd, mix, result);
    EXPECT_TRUE(even.is_live());
    finish(stream(), even, odd, mix);
    EXPECT_FALSE(even.is_live());
    EXPECT_TRUE(values_of<int64_t>(result) == expected);
  }
}

TEST_P(HostFunctions, PostsArriveInOrderAndFinishDrainsThem) {
  const Kernel kernel(device(), R"(#include <gpuferry/kernel/call.h>
    GF_KERNEL void run(GF_HANDLE(gf_caller, note), gf_u32 count) {
      for (gf_u32 i = 0; i < count; ++i) {
        const gf_u32 pair[2] = {(gf_u32)gf_thread_id(), i};
        if (i % 4 == 1) gf_call_sized(note, pair, sizeof pair, 0, 0);
        else gf_post(note, &pair);
      }
    })",
                      "run");
  const auto count = static_cast<std::uint32_t>(scaled(device(), 1100, 8));
  std::vector<std::uint32_t> next(scaled(device(), 9000, 8));
  const HostFunction<void(std::uint32_t, std::uint32_t)> note(
      device(), [&](std::uint32_t thread, std::uint32_t i) { next.at(thread) += next.at(thread) == i ? 1 : 1000000; },
      {.threads = 2});
  kernel.launch({.grid = 4 * scaled(device(), 10, 1), .block = scaled(device(), 225, 2)}, note, count);
  finish(stream(), note);
  EXPECT_TRUE(next == std::vector(next.size(), count));
}

TEST_P(HostFunctions, StringsOfDifferentLengthsTravelBothWays) {
  const Kernel kernel(device(), R"(#include <gpuferry/kernel/call.h>
    GF_KERNEL void run(GF_HANDLE(gf_caller, twice), GF_HANDLE(gf_caller, note), GF_ARRAY(const gf_u8, text),
                       GF_ARRAY(gf_u8, out), GF_ARRAY(gf_u64, facts), gf_u64 room) {
      const gf_u64 i = gf_thread_id();
      gf_u64 size;
      gf_post_bytes(note, text + i, i * i % 701);
      facts[2 * i] = gf_call_bytes(twice, text + i, i * i % 701, out + i * room, room, &size);
      facts[2 * i + 1] = size;
    })",
                      "run");
  constexpr std::size_t kRoom = 1001;
  const int64_t threads = scaled(device(), 20000, 32);
  std::vector<std::uint8_t> text(threads + 701);
  for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<std::uint8_t>(i * 31 + i / 256);
  std::multiset<std::string> noted;
  const HostFunction<void(std::string_view)> note(device(), [&](std::string_view bytes) { noted.emplace(bytes); });
  const HostFunction<std::string(std::string_view)> twice(
      device(), [](std::string_view bytes) { return std::string(bytes).append(bytes); });
  std::vector<std::uint8_t> expected(threads * kRoom, 1);
  const Tensor out = to_device(Tensor::borrow(expected), device());
  const Tensor facts = empty({2 * threads}, dtype_of<std::uint64_t>, device());
  kernel.launch({.threads = threads, .block = 32}, twice, note, to_device(Tensor::borrow(text), device()), out, facts,
                kRoom);
  finish(stream(), twice, note);

  std::vector<std::uint64_t> expected_facts;
  std::multiset<std::string> sent;
  for (std::size_t i = 0; i < static_cast<std::size_t>(threads); ++i) {
    const std::size_t size = i * i % 701;
    sent.emplace(&text[i], &text[i] + size);
    for (std::size_t at = 0; at < std::min(2 * size, kRoom); ++at) expected[i * kRoom + at] = text[i + at % size];
    expected_facts.insert(expected_facts.end(), {2 * size > kRoom ? GF_TOO_LONG : GF_OK, 2 * size});
  }
  EXPECT_TRUE(values_of<std::uint64_t>(facts) == expected_facts);
  EXPECT_TRUE(values_of<std::uint8_t>(out) == expected);
  EXPECT_TRUE(noted == sent);
}

TEST_P(HostFunctions, ABatchHandlerGetsTheWaitingCallsTogether) {
  std::size_t largest = 0;
  const auto function = Lookup::batched(device(), [&](std::span<const int64_t> keys, std::span<int64_t> values) {
    largest = std::max(largest, keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) values[i] = keys[i];
    if (device().info().is_gpu) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  std::vector<int64_t> expected(scaled(device(), 200000, 40));
  std::iota(expected.begin(), expected.end(), 0);
  const Tensor out = empty({std::ssize(expected)}, dtype_of<int64_t>, device());
  ask().launch({.threads = out.size(), .block = scaled(device(), 256, 4)}, function, out, out.size());
  finish(stream(), function);
  EXPECT_TRUE(values_of<int64_t>(out) == expected);
  EXPECT_GE(largest, scaled(device(), 1000, 1));
}

TEST_P(HostFunctions, AThrowFailsThatCallAndFinishRethrowsIt) {
  bool throws = true;
  const Lookup function(device(),
                        [&](int64_t key) { return throws && key == 1 ? throw std::out_of_range("one") : key; });
  const Tensor out = launch(function, 3);
  EXPECT_THROW(finish(stream(), function), std::out_of_range);
  EXPECT_EQ(values_of<int64_t>(out), (std::vector<int64_t>{0, failure(GF_FAILED), 2}));
  throws = false;
  const Tensor again = launch(function, 3);
  finish(stream(), function);
  EXPECT_EQ(values_of<int64_t>(again), (std::vector<int64_t>{0, 1, 2}));
}

TEST_P(HostFunctions, AKernelWithOtherTypesIsRefused) {
  const HostFunction<float(int64_t)> function(device(), [](int64_t /*key*/) { return 1.0F; });
  const Tensor out = launch(function);
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "types other than its own", [&] { finish(stream(), function); }));
  EXPECT_EQ(values_of<int64_t>(out)[0], failure(GF_MISMATCH));
}

TEST_P(HostFunctions, BadOptionsAreRefused) {
  const auto refuses = [](std::string_view words, const HostFunctionOptions& options) {
    return fails(ErrorCode::InvalidArgument, words, [&] { Lookup(device(), std::negate<>(), options); });
  };
  EXPECT_TRUE(refuses("threads must be from 1 to 64, not 0", {.threads = 0}));
  EXPECT_TRUE(refuses("timeout must be more than zero", {.live = {.timeout = std::chrono::seconds(0)}}));
  EXPECT_TRUE(refuses("heartbeat_timeout", {.live = {.heartbeat_timeout = std::chrono::seconds(-1)}}));
  EXPECT_TRUE(
      fails(ErrorCode::InvalidArgument, "byte string", [] { AnyHostFunction(device(), {257}, [](auto...) {}); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "empty", [] { AnyHostFunction(device(), nullptr); }));
  EXPECT_TRUE(fails(ErrorCode::OutOfMemory, "HostFunction(",
                    [] { Lookup(device(), std::negate<>(), {.live = {.reserve = SIZE_MAX}}); }));
  const Lookup function(device(), std::negate<>());
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "stream's context", [&] { finish(Stream(Device::cpu()), function); }));
}

TEST(HostFunction, ADeviceThatCannotCallSaysWhyAndPointsToAppender) {
  EXPECT_TRUE(fails(ErrorCode::Unsupported, "it runs no kernels. Use an Appender",
                    [] { Lookup(Device::cpu(), std::negate<>()); }));
}

}  // namespace
}  // namespace gpuferry::test
