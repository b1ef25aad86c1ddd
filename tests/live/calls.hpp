#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <thread>

#include "support/kernel_test.hpp"

namespace gpuferry::test {

using Lookup = HostFunction<std::int64_t(std::int64_t)>;

/// A test that runs once on each device whose kernels can call the host.
class CallTest : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    if (IsSkipped()) return;
    try {
      const Lookup probe(device(), [](std::int64_t key) { return key; });
    } catch (const Error& error) {
      ASSERT_TRUE(fails(ErrorCode::Unsupported, "Use an Appender", [] { throw; }));
      GTEST_SKIP() << error.what();
    }
  }

  /// Each thread calls with its index, and writes the result, or else the negated status.
  static const Kernel& ask() {
    static auto* const kernels = new std::map<std::string, Kernel>;
    return kernels
        ->try_emplace(GetParam(), device(), R"(#include <gpuferry/kernel/call.h>
          GF_KERNEL void ask(GF_HANDLE(gf_caller, host), GF_ARRAY(gf_i64, out), gf_i64 size) {
            const gf_i64 key = gf_thread_id();
            if (key >= size) return;
            gf_i64 value = 1;
            const gf_status status = gf_call(host, &key, &value);
            out[key] = status == GF_OK ? value : value - (gf_i64)status;
          })",
                      "ask")
        .first->second;
  }

  /// Launches `ask` as one block, so that a CPU device has a thread left for copies.
  static Tensor launch(const LiveObject& function, std::int64_t size = 1) {
    Tensor out = empty({size}, dtype_of<std::int64_t>, device());
    ask().launch({.grid = 1, .block = 4}, function, out, size);
    return out;
  }

  static Stream stream() { return default_stream(device()); }
  static std::int64_t failure(gf_status status) { return -std::int64_t{status}; }
};

/// Holds a handler until it is opened.
class Turnstile {
 public:
  std::int64_t pass(std::int64_t key) {
    is_reached_ = true;
    while (!is_open_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return key + 1;
  }
  void await_caller() const {
    while (!is_reached_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  void open() { is_open_ = true; }
  auto handler() {
    return [this](std::int64_t key) { return pass(key); };
  }

 private:
  std::atomic<bool> is_reached_{false};
  std::atomic<bool> is_open_{false};
};

}  // namespace gpuferry::test
