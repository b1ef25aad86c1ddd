// Finds devices by name, and picks the default.

#include <algorithm>
#include <charconv>

#include "core/fail.hpp"
#include "core/process.hpp"
#include "core/settings.hpp"
#include "gpuferry/device.hpp"
#include "memory/device_state.hpp"

namespace gpuferry {
namespace {

using detail::fail;

constexpr std::array kBackends{Backend::Cuda, Backend::OpenCL, Backend::Cpu};

std::string_view name_of(Backend backend) {
  if (backend == Backend::Cpu) return "cpu";
  return backend == Backend::Cuda ? "cuda" : "opencl";
}

struct Found {
  std::vector<Device> devices;
  std::string problem;
};

const Found* search(std::vector<detail::FoundDevice> (*find)()) {
  auto* const found = new Found;
  try {
    for (auto& device : find()) {
      found->devices.push_back(detail::DeviceState::make(std::move(device), {.is_permanent = true}));
    }
  } catch (const Error& error) {
    found->problem = error.what();
  }
  return found;
}

/// Loads that back end's driver on the first call, and no other.
const Found& found_by(Backend backend) {
  if (backend == Backend::Cpu) {
    static const Found* const cpu = search([] { return std::vector{detail::find_cpu_device()}; });
    return *cpu;
  }
  detail::require_usable_process();
  if (backend == Backend::Cuda) {
    static const Found* const cuda = search(detail::find_cuda_devices);
    return *cuda;
  }
  static const Found* const opencl = search(detail::find_opencl_devices);
  return *opencl;
}

const Device& find(Backend backend, int index) {
  const auto& [devices, problem] = found_by(backend);
  if (index >= 0 && index < std::ssize(devices)) return devices[index];
  const std::string reason = devices.empty() ? problem : fmt::format("the last one here is {}", devices.back().name());
  fail(ErrorCode::DeviceUnavailable, "the device {}:{} is not available: {}", name_of(backend), index, reason);
}

const Device& find(std::string_view name) {
  const std::string lower = detail::lower_case(name);
  const std::size_t colon = lower.find(':');
  const auto* const backend = std::ranges::find(kBackends, std::string_view(lower).substr(0, colon), name_of);
  int index = 0;
  if (colon != std::string::npos) {
    const char* const last = lower.data() + lower.size();
    const auto [end, error] = std::from_chars(lower.data() + colon + 1, last, index);
    if (error != std::errc() || end != last) index = -1;
  }
  if (backend == kBackends.end() || index < 0) {
    fail(ErrorCode::InvalidArgument, "{} is not a device; names look like cuda, cuda:1, opencl:0 or cpu",
         detail::in_quotes(name));
  }
  return find(*backend, index);
}

const Device& default_device() {
  if (const std::string& chosen = detail::settings().device; !chosen.empty()) {
    return detail::in_operation("GPUFERRY_DEVICE", "", [&]() -> const Device& { return find(chosen); });
  }
  if (const auto& cuda = found_by(Backend::Cuda).devices; !cuda.empty()) return cuda.front();
  const auto& opencl = found_by(Backend::OpenCL).devices;
  const auto gpu = std::ranges::find_if(opencl, [](const Device& device) { return device.info().is_gpu; });
  if (gpu != opencl.end()) return *gpu;
  return opencl.empty() ? Device::cpu() : opencl.front();
}

}  // namespace

Device::Device() : Device(default_device()) {}
Device::Device(std::string_view name) : Device(find(name)) {}
Device::Device(Backend backend, int index) : Device(find(backend, index)) {}

const Device& Device::cpu() { return found_by(Backend::Cpu).devices.front(); }

std::vector<Device> devices() {
  std::vector<Device> all;
  for (const Backend backend : kBackends) std::ranges::copy(found_by(backend).devices, std::back_inserter(all));
  return all;
}

std::vector<BackendStatus> backends() {
  std::vector<BackendStatus> all;
  for (const Backend backend : kBackends) {
    const auto& [devices, problem] = found_by(backend);
    all.push_back({backend, std::string(name_of(backend)), static_cast<int>(devices.size()), problem});
  }
  return all;
}

}  // namespace gpuferry
