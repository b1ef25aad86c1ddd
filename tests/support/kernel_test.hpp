#pragma once

#include <vector>

#include "support/device_test.hpp"

namespace gpuferry::test {

/// A test that runs once on each device that runs kernels.
class KernelTest : public DeviceTest {
 protected:
  void SetUp() override {
    if (GetParam() == "simulated" || device().is_cpu()) GTEST_SKIP() << GetParam() << " runs no kernels";
  }
};

/// A tensor's elements, from any device.
template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const Tensor host = to_host(tensor);
  const T* const data = host.data<T>();
  return {data, data + host.size()};
}

}  // namespace gpuferry::test

#define GPUFERRY_KERNEL_SUITE(Suite) GPUFERRY_SUITE(Suite, KernelTest)
