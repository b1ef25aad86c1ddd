// Transfers of 1 GiB beside the link, and pinned allocation.

#include <algorithm>
#include <cstring>
#include <optional>

#include "harness.hpp"

namespace bench {
namespace {

using gpuferry::Device;
using gpuferry::Tensor;
using gpuferry::to_device;
using gpuferry::to_host;

constexpr int kRepeats = 9;

/// A plain pinned cudaMemcpy of 1 GiB.
struct Link {
  explicit Link(std::span<const std::byte> bytes) { std::memcpy(pinned.get(), bytes.data(), kGiB); }

  void up() const { cuda_copy(device.get(), pinned.get(), kGiB); }
  void down() const { cuda_copy(pinned.get(), device.get(), kGiB); }

  CudaMemory device = cuda_device_memory(kGiB);
  CudaMemory pinned = cuda_pinned_memory(kGiB);
};

void up_and_down(const Device& gpu, const std::string& label, const Link& link, const HostBytes& source,
                 const HostBytes& target) {
  const auto bytes = source.all();
  const Tensor input = Tensor::borrow(bytes);
  const auto up = race(kRepeats, {[&] { to_device(input, gpu, kPlain); }, [&] { link.up(); }});
  const Tensor uploaded = to_device(input, gpu, kPlain);
  verify(uploaded, bytes);
  report({"up" + label, kGiB, up[0], "link", up[1]});

  std::ranges::fill(target.all(), std::byte{0});
  const Tensor out = Tensor::borrow(target.all());
  const auto down = race(
      kRepeats, {[&] { to_host(uploaded, kPlain); }, [&] { to_host(uploaded, out, kPlain); }, [&] { link.down(); }});
  verify(to_host(uploaded, kPlain), bytes);
  verify(out, bytes);
  report({"down to a new array" + label, kGiB, down[0], "link", down[2]});
  report({"down into out" + label, kGiB, down[1], "link", down[2]});
}

void both_ways(const Device& gpu, const Link& link, const HostBytes& source) {
  const Tensor input = Tensor::borrow(source.all());
  const Tensor uploaded = to_device(input, gpu, kPlain);
  const auto at_once = [&] {
    const auto down = gpuferry::to_host_async(uploaded, kPlain);
    to_device(input, gpu, kPlain);
    down.wait();
  };
  const auto times = race(kRepeats, {at_once, [&] {
                                       link.up();
                                       link.down();
                                     }});
  report({"up and down at once", 2 * kGiB, times[0], "link in turn", times[1]});
}

void keep_every_result(const Device& gpu, const Link& link, const HostBytes& source) {
  constexpr std::size_t kCount = 20;
  const Tensor uploaded = to_device(Tensor::borrow(source.all()), gpu, kPlain);
  const double link_time = race(kRepeats, {[&] { link.down(); }})[0];
  std::vector<Tensor> kept;
  // In a virtual machine, the first touch of a page also faults in the hypervisor. The second round is free of that.
  for (const char* work : {"down, every result kept, first round", "down, every result kept"}) {
    kept.clear();
    gpu.trim();
    const double time = seconds([&] {
      while (kept.size() < kCount) kept.push_back(to_host(uploaded, kPlain));
    });
    for (const Tensor& result : {kept.front(), kept.back()}) verify(result, source.all());
    report({work, kCount * kGiB, time, "link", kCount * link_time});
  }
}

}  // namespace

void large(const Device& gpu) {
  const HostBytes source(kGiB);
  const HostBytes target(kGiB);
  const Link link(source.all());
  up_and_down(gpu, "", link, source, target);
  both_ways(gpu, link, source);
  keep_every_result(gpu, link, source);
  for (const Device& other : gpuferry::devices()) {
    if (other.backend() == gpuferry::Backend::OpenCL && other.info().uuid == gpu.info().uuid) {
      up_and_down(other, ", OpenCL", link, source, target);
    }
  }
}

void pinning(const Device& gpu) {
  constexpr std::size_t kSize = 2 * kGiB;
  std::vector<double> ours;
  std::vector<double> theirs;
  for (int round = 0; round < 3; ++round) {
    std::optional<Tensor> pinned;
    ours.push_back(seconds(
        [&] { pinned = gpuferry::empty({kSize}, gpuferry::dtype_of<std::byte>, gpu, gpuferry::MemoryKind::Pinned); }));
    cudaPointerAttributes facts{};
    check(cudaPointerGetAttributes(&facts, pinned->data<std::byte>() + kSize - 1));
    if (facts.type != cudaMemoryTypeHost) throw std::runtime_error("the memory is not pinned");
    pinned.reset();

    CudaMemory memory(nullptr, cudaFreeHost);
    theirs.push_back(seconds([&] { memory = cuda_pinned_memory(kSize); }));
  }
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  report({"allocate pinned memory", kSize, ours[1], "cudaMallocHost", theirs[1]});
}

}  // namespace bench
