#include "transfer/calibration.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <thread>

#include "core/arithmetic.hpp"
#include "core/handler.hpp"
#include "core/pages.hpp"
#include "transfer/probe.hpp"

namespace gpuferry::detail {
namespace {

/// The first warms the route up.
constexpr std::size_t kRounds = 4;

std::size_t dense_size(const StridedLayout& layout) {
  std::size_t size = layout.run;
  for (const auto& axis : layout.axes) size *= static_cast<std::size_t>(axis.size);
  return size;
}

/// A layout of the same pattern that spans about `limit` bytes at most.
StridedLayout shrunk(StridedLayout layout, std::size_t limit) {
  while (std::max(layout.extent(), dense_size(layout)) > limit) {
    const auto longest = std::ranges::max_element(layout.axes, {}, &StridedLayout::Axis::size);
    auto inside = static_cast<std::int64_t>(layout.run);
    if (inside > longest->size && layout.run > 4096) {
      layout.run = round_up(layout.run / 2, StridedLayout::kUnit);
      --inside;
    } else if (longest->size > 1) {
      longest->size = (longest->size + 1) / 2;
      inside = std::abs(longest->stride);
    } else {
      break;
    }
    // The axes around the one that was halved close up. Steps stay multiples of every word size.
    for (auto& axis : layout.axes) {
      if (std::abs(axis.stride) > std::max<std::int64_t>(inside, 64)) axis.stride = axis.stride / 32 * 16;
    }
  }
  return layout;
}

template <class Body>
double time(const Body& body) {
  const auto start = Clock::now();
  body();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// One end's memory. On the host each round gets other pages, so that none finds them in a core's cache.
class Scratch {
 public:
  Scratch(const Work& work, bool is_source, std::size_t size)
      : other_(is_source ? work.target : work.source),
        size_(size),
        is_untouched_(!is_source && work.target_is_untouched),
        places_(size < kMiB ? 1 : std::clamp<std::size_t>(256 * kMiB / size, 1, kRounds)) {
    const Device& device = is_source ? work.source : work.target;
    if (!device.is_cpu()) {
      fixed_ = Storage::allocate(device, size);
    } else if (work.way == Way::Pinned) {
      fixed_ = Storage::allocate_pinned(other_, size);
    } else if (!is_untouched_) {
      pages_ = std::make_shared<Pages>(places_ * size, other_.info().numa_node);
      pages_->populate(*other_.state().open().host.workers);
    }
  }

  StoragePtr next() {
    if (fixed_) return fixed_;
    const std::size_t place = round_++ % places_;
    // The kernel would hand back pages that were just freed, so a mapping stays until each of its places is used.
    if (is_untouched_ && place == 0) pages_ = std::make_shared<Pages>(places_ * size_, other_.info().numa_node);
    return Storage::foreign(Device::cpu(), Address::of(pages_->data() + place * size_), pages_);
  }

 private:
  Device other_;
  std::size_t size_;
  bool is_untouched_;
  std::size_t places_;
  StoragePtr fixed_;
  std::shared_ptr<Pages> pages_;
  std::size_t round_ = 0;
};

std::vector<Timing> time_moves(const Work& work, std::size_t size) {
  const bool is_short = work.way == Way::Driver || work.way == Way::Pinned || work.way == Way::Shared;
  Probe probe{.size = size, .target_is_untouched = work.target_is_untouched};
  // The others may be held up by the user's kernels.
  if (!is_short) probe.timeout = std::chrono::seconds(5);
  if (work.way == Way::Staged) probe.bridge = Bridge::BothRings;
  const auto lay_out = [&](const std::optional<StridedLayout>& given, std::optional<StridedLayout>& layout) {
    if (!given) return size;
    layout = shrunk(*given, std::max(2 * size, 16 * kMiB));
    probe.size = std::min(probe.size, dense_size(*layout));
    return layout->extent();
  };
  Scratch source(work, true, lay_out(work.source_layout, probe.source_layout));
  Scratch target(work, false, lay_out(work.target_layout, probe.target_layout));

  std::vector<Timing> timings;
  for (std::size_t round = 0; round < kRounds; ++round) {
    // A real transfer has to wake the workers.
    if (work.way == Way::Staged || work.way == Way::Host) std::this_thread::sleep_for(std::chrono::microseconds(400));
    const double seconds = probe.run(source.next(), target.next());
    if (round > 0) timings.push_back({probe.size, seconds});
  }
  return timings;
}

double time_allocation(OpenDevice& device, std::size_t size) {
  Context& context = *device.context;
  size = round_up(size, std::max<std::size_t>(context.granule(), 1));
  void* base = nullptr;
  const double seconds = time([&] { base = context.allocate(size); });
  if (base == nullptr) fail(ErrorCode::OutOfMemory, "the device is full");
  context.free(base, size);
  return seconds;
}

/// The blocks are `kept`, since a result lies at addresses that the driver has not mapped before.
double time_pinning(OpenDevice& device, std::size_t size, std::vector<HostBlock>& kept) {
  HostBlock& block = kept.emplace_back(device.host, size);
  for (std::size_t at = 0; at < size; at += 4 * kKiB) block.data()[at] = std::byte{1};
  return time([&] { block.pin(PinnedUse::User); });
}

}  // namespace

std::size_t calibration_size(const Work& work) {
  if (work.kind == Work::Kind::Pin) {
    // A call has a cost of its own, about that of 30 MiB. All rounds stay pinned until the last has ended.
    return std::min(
        {work.bytes, 128 * kMiB, std::max(work.target.state().open().host.budget->limit() / 16, 32 * kMiB)});
  }
  // One DMA scales exactly. A pipeline has ends, which count for less the longer it is.
  const bool scales = work.kind == Work::Kind::Move && work.way == Way::Pinned;
  const std::size_t memory = std::min(work.source.info().memory_bytes, work.target.info().memory_bytes);
  const bool is_narrow = work.target.state().open().host.workers->threads() <= 2;
  return std::min({work.bytes, scales || is_narrow ? 32 * kMiB : 256 * kMiB, std::max(memory / 16, kMiB)});
}

std::vector<Timing> calibrate(const Work& work) {
  OpenDevice& device = work.target.state().open();
  if (is_handler_thread || device.context->is_live() || work.source.state().open().context->is_live()) return {};
  const std::size_t size = calibration_size(work);
  try {
    if (work.kind == Work::Kind::Move) return time_moves(work, size);
    std::vector<Timing> timings(kRounds - 1);
    std::vector<HostBlock> kept;
    for (Timing& timing : timings) {
      timing = {size, work.kind == Work::Kind::Pin ? time_pinning(device, size, kept) : time_allocation(device, size)};
    }
    return timings;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled || error.code() == ErrorCode::DeviceUnavailable) throw;
    return {};
  }
}

}  // namespace gpuferry::detail
