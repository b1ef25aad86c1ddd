#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "gpuferry/gpuferry.hpp"

namespace gpuferry::test {

/// The devices named in `GPUFERRY_TEST_DEVICES` (with commas between), else all that are present.
std::vector<std::string> device_names();

/// "cuda:0" as "cuda_0".
std::string device_label(const testing::TestParamInfo<std::string>& info);

/// A test that runs once on each device.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] static Device device() { return Device(GetParam()); }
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

/// Declares a suite whose `TEST_P`s run on each device.
#define GPUFERRY_DEVICE_SUITE(Suite)                                                       \
  using Suite = gpuferry::test::DeviceTest;                                                \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(gpuferry::test::device_names()), \
                           gpuferry::test::device_label)
