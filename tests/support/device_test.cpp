#include "support/device_test.hpp"

#include <algorithm>
#include <cstdlib>
#include <sstream>

// The simulated device needs the library's internals, which only the main test program links.
#ifdef GPUFERRY_TEST_INTERNALS
#include "support/simulated_gpu.hpp"
#endif

namespace gpuferry::test {

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  if (const char* chosen = std::getenv("GPUFERRY_TEST_DEVICES")) {
    std::istringstream list(chosen);
    for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  } else {
    for (const Device& device : devices()) names.push_back(device.name());
#ifdef GPUFERRY_TEST_INTERNALS
    names.emplace_back("simulated");
#endif
  }
  return names;
}

Device DeviceTest::device() {
#ifdef GPUFERRY_TEST_INTERNALS
  if (GetParam() == "simulated") {
    static const SimulatedGpu gpu({.memory = 8 * detail::kGiB});
    return gpu.device();
  }
#endif
  return Device(GetParam());
}

std::string device_label(const testing::TestParamInfo<std::string>& info) {
  std::string label = info.param;
  std::ranges::replace(label, ':', '_');
  return label;
}

}  // namespace gpuferry::test
