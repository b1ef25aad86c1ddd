#include "transfer/compression/compression.hpp"

#include <algorithm>

#include "transfer/copy_part.hpp"

namespace gpuferry::detail {
namespace {

/// After a download that lost, this many go plain: one that has begun cannot return to a DMA into its result.
constexpr int kDownloadsToSkip = 16;

/// Fewer, since an upload can back off, and the next may hold other data.
constexpr int kUploadsToSkip = 3;

/// In seconds: what filling the pipeline can lose.
constexpr double kNoise = 100e-6;

double seconds_between(Clock::time_point begin, Clock::time_point end) {
  return std::chrono::duration<double>(end - begin).count();
}

}  // namespace

std::unique_ptr<Compression> Compression::make(const Leg& leg) {
  if (!leg.compression.is_on() || leg.route.parts.empty()) return nullptr;
  return leg.target != nullptr ? compress_upload(leg) : compress_download(leg);
}

Compression::Compression(const Leg& leg)
    : leg_(leg),
      device_(*(leg.target != nullptr ? leg.target : leg.source)),
      chunks_(leg.route.window),
      // A plain download may need no thread at all.
      governor_(leg.route.threads,
                {device_.history.link_cost, leg.target != nullptr ? device_.history.copy_cost.load() : 0},
                leg.target != nullptr ? Governor::Plain::Staged : Governor::Plain::Direct),
      scout_(device_) {
  std::size_t most = 0;
  for (const Chunk& chunk : leg.route.chunks) most = std::max(most, chunk.parts.count);
  parts_.resize(std::min(most * leg.route.window, leg.route.parts.size()));
  // A download was sampled and scouted before it was planned.
  wants_kernels_ = leg.source != nullptr;
  has_promise_ = leg.source != nullptr;
  is_expected_ = leg.target != nullptr && device_.history.was_compressible;
}

Compression::~Compression() {
  for (const ChunkRecord& record : chunks_) {
    if (record.counts_kernels) device_.context->uncount_kernels();
  }
  if (leg_.compression.mode != Compress::Auto) return;
  if (leg_.target != nullptr) {
    device_.history.was_compressible = has_promise();
    if (const auto measured = governor_.measured()) {
      device_.history.link_cost = measured->link;
      // Gathers and transforms cost what the next transfer may not.
      if (leg_.route.pieces.front().is_plain()) device_.history.copy_cost = measured->copy;
    }
    if (governor_.gain() < -kNoise) device_.history.uploads_to_skip = kUploadsToSkip;
  } else if (governor_.gain() < 0 || 2 * compressed_bytes_ < retired_bytes_) {
    device_.history.downloads_to_skip = kDownloadsToSkip;
  }
}

bool Compression::steer() {
  Phase otherwise = Phase::Plain;
  if (leg_.compression.mode == Compress::Always) {
    wants_kernels_ = !device_.context->is_live();
    was_refused_ = was_refused_ || !wants_kernels_;
  } else if (!governor_.approves() || device_.context->is_live()) {
    wants_kernels_ = false;
    scout_ = Scout(device_);
  } else {
    otherwise = Phase::Sampling;
    wants_kernels_ =
        wants_kernels_ || ((is_expected_ || has_promise()) && leg_.compression.has_kernel && scout_.is_back());
  }
  if (wants_kernels_ && phase() == Phase::Compressing) return false;
  if (phase() != otherwise) phase_.store(otherwise, std::memory_order_relaxed);
  return wants_kernels_;
}

std::optional<DriverEvent> Compression::enqueue(std::size_t chunk, NativeStream stream, std::byte* slot) {
  chunk_record(chunk) = {};
  chunk_record(chunk).enqueued = Clock::now();
  return enqueue_compressed(chunk, stream, slot);
}

bool Compression::may_stall() const noexcept {
  return wants_kernels_ || std::ranges::any_of(chunks_, &ChunkRecord::counts_kernels);
}

void Compression::has_crossed(std::size_t chunk) noexcept {
  ChunkRecord& record = chunk_record(chunk);
  if (std::exchange(record.counts_kernels, false)) device_.context->uncount_kernels();
  const auto now = Clock::now();
  record.link_seconds = seconds_between(std::max(record.enqueued, std::exchange(last_crossing_, now)), now);
}

void Compression::copy(std::size_t part, std::byte* slot) {
  const auto start = Clock::now();
  PartRecord& record = part_record(part);
  record = {};
  if (!copy_compressed(part, slot)) {
    const bool up = leg_.target != nullptr;
    Part plain = leg_.route.parts[part];
    // Among compressed parts, too little is written to push these lines out of the core's cache before their DMA.
    plain.streams_stores = plain.streams_stores || is_among_compressed_.load(std::memory_order_relaxed);
    copy_part(leg_.route, plain, up ? nullptr : slot, up ? slot : nullptr);
  }
  record.seconds = seconds_between(start, Clock::now());
}

void Compression::retire(std::size_t chunk, Tally& tally) {
  const Chunk& planned = leg_.route.chunks[chunk];
  ChunkRecord& record = chunk_record(chunk);
  Governor::Outcome outcome{.bytes = planned.bytes, .link_seconds = record.link_seconds};
  for (std::size_t part = planned.parts.first; part < planned.parts.first + planned.parts.count; ++part) {
    outcome.was_tried = outcome.was_tried || part_record(part).was_tried;
    outcome.cpu_seconds += part_record(part).seconds;
    record.counts.codecs.add(part_record(part).codecs);
  }
  // In a run of uploads each one's first chunks wait for the last one's end, which says nothing about the link.
  if (leg_.target == nullptr || device_.history.last_upload_end.load() <= record.enqueued) governor_.add(outcome);
  const std::size_t compressed = record.counts.codecs.total().bytes;
  retired_bytes_ += planned.bytes;
  compressed_bytes_ += compressed;
  is_among_compressed_.store(2 * compressed > planned.bytes, std::memory_order_relaxed);
  if (record.counts.launches > 0) {
    tally.add(planned, record.counts);
  } else {
    tally.add(leg_.route, planned);
  }
  if (was_refused_) tally.note_kernels_refused();
  // A chunk that fetches nothing is never enqueued, and must not find these counts.
  record = {};
}

bool Compression::reserve_kernels(std::size_t chunk) noexcept {
  chunk_record(chunk).counts_kernels = device_.context->try_count_kernels();
  was_refused_ = was_refused_ || !chunk_record(chunk).counts_kernels;
  return chunk_record(chunk).counts_kernels;
}

Address Compression::mapped(std::byte* slot) {
  const auto host = reinterpret_cast<std::uintptr_t>(slot);
  if (!mapping_) mapping_ = reinterpret_cast<std::uintptr_t>(device_.context->mapped_address(slot)) - host;
  return {reinterpret_cast<void*>(host + *mapping_), 0};
}

}  // namespace gpuferry::detail
