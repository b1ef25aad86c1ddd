#include "support/device_test.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "support/simulated_gpu.hpp"

namespace gpuferry::test {

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  if (const char* chosen = std::getenv("GPUFERRY_TEST_DEVICES")) {
    std::istringstream list(chosen);
    for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  } else {
    for (const Device& device : devices()) names.push_back(device.name());
    names.emplace_back("simulated");
  }
  return names;
}

Device DeviceTest::device() {
  if (GetParam() != "simulated") return Device(GetParam());
  static const SimulatedGpu gpu({.memory = 8 * detail::kGiB});
  return gpu.device();
}

std::string device_label(const testing::TestParamInfo<std::string>& info) {
  std::string label = info.param;
  std::ranges::replace(label, ':', '_');
  return label;
}

}  // namespace gpuferry::test
