#include "backend/cpu/cpu_context.hpp"

#include <sys/mman.h>
#include <sys/utsname.h>

#include <cstring>
#include <fstream>

#include "backend/backends.hpp"
#include "core/machine.hpp"
#include "core/pages.hpp"

namespace gpuferry::detail {
namespace {

std::string cpu_model() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "host";
}

}  // namespace

std::size_t CpuContext::granule() const noexcept { return kHugePage; }

void* CpuContext::allocate(std::size_t size) {
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  madvise(base, size, MADV_HUGEPAGE);
  return base;
}

void CpuContext::free(void* base, std::size_t size) noexcept { munmap(base, size); }

DriverEvent CpuContext::copy(NativeStream /*stream*/, const DriverCopy& copy, bool /*signal*/) {
  std::memcpy(copy.target.pointer(), copy.source.pointer(), copy.size);
  return {};
}

void CpuContext::gather(NativeStream /*stream*/, const StridedLayout& layout, Address source, Address target,
                        ByteRange range) {
  detail::gather(layout, source.pointer(), target.pointer(), range);
}

FoundDevice find_cpu_device() {
  utsname system{};
  uname(&system);
  DeviceInfo info;
  info.name = "cpu";
  info.model = cpu_model();
  info.driver = std::string(system.sysname) + " " + system.release;
  info.shares_host_memory = true;
  info.memory_bytes = info.max_allocation_bytes = usable_memory();
  return {std::move(info), [] { return std::make_unique<CpuContext>(); }};
}

}  // namespace gpuferry::detail
