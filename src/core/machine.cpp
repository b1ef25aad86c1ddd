#include "core/machine.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <sstream>

#include "core/settings.hpp"

namespace gpuferry::detail {
namespace {

/// The value after `skip` others in a file; empty if there is none or it is a word such as "max".
template <class Value>
std::optional<Value> read_value(const std::string& path, int skip = 0) {
  std::ifstream file(path);
  Value value{};
  for (int i = 0; i <= skip; ++i) file >> value;
  return file ? std::optional(value) : std::nullopt;
}

template <class Value>
void tighten(std::optional<Value>& limit, std::optional<Value> other) {
  if (other && *other > 0) limit = std::min(limit.value_or(*other), *other);
}

std::optional<double> ratio(std::optional<double> quota, std::optional<double> period) {
  return quota && period && *period > 0 ? std::optional(*quota / *period) : std::nullopt;
}

void read_level(const std::string& mount, const std::string& controllers, const std::string& path,
                CgroupLimits& limits) {
  if (controllers.empty()) {
    const std::string cpu = mount + path + "/cpu.max";
    tighten(limits.cpus, ratio(read_value<double>(cpu), read_value<double>(cpu, 1)));
    tighten(limits.memory, read_value<std::size_t>(mount + path + "/memory.max"));
    return;
  }
  const std::string folder = fmt::format("{}/{}{}/", mount, controllers, path);
  tighten(limits.cpus,
          ratio(read_value<double>(folder + "cpu.cfs_quota_us"), read_value<double>(folder + "cpu.cfs_period_us")));
  tighten(limits.memory, read_value<std::size_t>(folder + "memory.limit_in_bytes"));
}

}  // namespace

std::vector<int> parse_cpu_list(const std::string& text) {
  std::vector<int> cpus;
  std::istringstream list(text);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> usable_cpus(int numa_node) {
  std::vector<int> allowed;
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
    }
  } else {
    allowed.resize(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
    std::iota(allowed.begin(), allowed.end(), 0);
  }
  const auto list = read_value<std::string>(fmt::format("/sys/devices/system/node/node{}/cpulist", numa_node));
  std::vector<int> near;
  std::ranges::set_intersection(allowed, parse_cpu_list(list.value_or("")), std::back_inserter(near));
  return near.empty() ? allowed : near;
}

std::size_t usable_memory() {
  static const std::size_t bytes = [] {
    const auto physical = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    return std::min(physical, cgroup_limits().memory.value_or(physical));
  }();
  return bytes;
}

int numa_node_of(std::string_view pci_address) {
  return read_value<int>(fmt::format("/sys/bus/pci/devices/{}/numa_node", lower_case(pci_address))).value_or(-1);
}

CgroupLimits cgroup_limits(const std::string& membership_file, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(membership_file);
  std::string controllers;
  std::string path;
  for (std::string id;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    for (; path.starts_with('/'); path.erase(path.rfind('/'))) read_level(mount, controllers, path, limits);
    read_level(mount, controllers, "", limits);
  }
  return limits;
}

}  // namespace gpuferry::detail
