#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuferry::detail {

/// The CPUs that this process may use. Those of `numa_node` alone, if it is known and has any of them.
std::vector<int> usable_cpus(int numa_node);

/// The host memory that this process may use: the machine's, or its cgroup's limit.
std::size_t usable_memory();

/// The NUMA node of a PCI device such as "0000:3b:00.0"; -1 if unknown.
int numa_node_of(std::string_view pci_address);

/// The tightest limits on the way from a process's cgroup up to the root, in either cgroup version.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<std::size_t> memory;
};

CgroupLimits cgroup_limits(const std::string& membership_file = "/proc/self/cgroup",
                           const std::string& mount = "/sys/fs/cgroup");

/// "0-3,8" as {0, 1, 2, 3, 8}.
std::vector<int> parse_cpu_list(const std::string& text);

}  // namespace gpuferry::detail
