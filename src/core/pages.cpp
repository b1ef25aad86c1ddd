#include "core/pages.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/worker_pool.hpp"

namespace gpuferry::detail {
namespace {

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

}  // namespace

std::size_t Pages::rounded(std::size_t size) {
  return round_up(std::max<std::size_t>(size, 1), size >= 8 * kHugePage ? kHugePage : page_size());
}

Pages::Pages(std::size_t size, int numa_node) {
  // The kernel would grant more than there is, and kill the process when it is touched.
  if (size > usable_memory()) {
    fail(ErrorCode::OutOfMemory, "{} is more than the host's {} of memory", format_bytes(size),
         format_bytes(usable_memory()));
  }
  size = rounded(size);
  const std::size_t slack = size >= kHugePage ? kHugePage : 0;
  void* mapping = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail(ErrorCode::OutOfMemory, "the host has no room for {}", format_bytes(size));
  data_ = static_cast<std::byte*>(mapping);
  size_ = size;
  if (slack != 0) {
    const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePage;
    data_ += head;
    if (head != 0) munmap(mapping, head);
    munmap(data_ + size, slack - head);
    madvise(data_, size_, MADV_HUGEPAGE);
  }
  if (constexpr int kNodeBits = 64; numa_node >= 0 && numa_node < kNodeBits) {
    const std::uint64_t nodes = std::uint64_t{1} << numa_node;
    syscall(SYS_mbind, data_, size_, MPOL_PREFERRED, &nodes, kNodeBits + 1, 0);
  }
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Pages::populate(WorkerPool& workers) const {
  workers.parallel_for(divide_up(size_, kHugePage), [this](std::size_t index) {
    const std::size_t end = std::min(size_, (index + 1) * kHugePage);
    for (std::size_t at = index * kHugePage; at < end; at += page_size()) data_[at] = std::byte{0};
  });
}

void Pages::set_inherited(bool inherited) const noexcept {
  if (data_ != nullptr) madvise(data_, size_, inherited ? MADV_DOFORK : MADV_DONTFORK);
}

}  // namespace gpuferry::detail
