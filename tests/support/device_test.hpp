#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "gpuferry/gpuferry.hpp"

namespace gpuferry::test {

/// The devices named in `GPUFERRY_TEST_DEVICES` (with commas between), else all that are present and "simulated".
std::vector<std::string> device_names();

/// "cuda:0" as "cuda_0".
std::string device_label(const testing::TestParamInfo<std::string>& info);

/// A test that runs once on each device.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] static Device device();
};

/// The same for tests that need streams or a link, which `cpu` lacks.
class GpuTest : public DeviceTest {
 protected:
  void SetUp() override {
    if (device().is_cpu()) GTEST_SKIP() << "cpu has no streams and no link";
  }
};

/// Whether `body` throws an `Error` with this code, and with `words` in its message.
template <class Body>
testing::AssertionResult fails(ErrorCode code, std::string_view words, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "threw nothing";
}

}  // namespace gpuferry::test

/// For tests of interfaces that name a device by its type and index.
#define GPUFERRY_SKIP_IF_SIMULATED() \
  if (GetParam() == "simulated") GTEST_SKIP() << "no interface has a name for the simulated device"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define GPUFERRY_SUITE(Suite, Fixture)   \
  using Suite = gpuferry::test::Fixture; \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(gpuferry::test::device_names()), gpuferry::test::device_label)
// NOLINTEND(bugprone-macro-parentheses)

/// Declares a suite whose `TEST_P`s run on each device.
#define GPUFERRY_DEVICE_SUITE(Suite) GPUFERRY_SUITE(Suite, DeviceTest)
#define GPUFERRY_GPU_SUITE(Suite) GPUFERRY_SUITE(Suite, GpuTest)
