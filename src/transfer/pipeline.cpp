#include "transfer/pipeline.hpp"

#include <algorithm>

#include "transfer/copy_part.hpp"

namespace gpuferry::detail {
namespace {

/// An event after a stream's work. If the driver refuses even that, waits for the work instead.
DriverEvent mark_end(OpenDevice* device, const StreamPool::Lease& stream) noexcept {
  if (!stream) return {};
  try {
    return device->context->record(stream.get());
  } catch (const std::exception&) {
    try {
      device->context->finish(stream.get());
    } catch (const std::exception&) {  // A dead context runs nothing.
    }
    return {};
  }
}

}  // namespace

Pipeline::Pipeline(const Leg& leg) : leg_(leg), lanes_(leg.route.chunks.size()), compression_(Compression::make(leg)) {}

bool Pipeline::advance() {
  is_refused_ = false;
  // Feeding the link comes first.
  bool moved = send_copied();
  moved = collect(Stage::Sending) || moved;
  moved = collect(Stage::Fetching) || moved;
  while (first_ < opened_ && lanes_[first_].stage == Stage::Done) {
    const bool has_ended = ++first_ == lanes_.size();
    if (has_ended && first_ > 1 && leg_.target != nullptr) leg_.target->history.last_upload_end = Clock::now();
  }
  if (compression_ && compression_->may_stall()) may_need_kernels_ = opened_;
  if (compression_ && compression_->steer() && let_slots_stall()) compression_->start();
  moved = start_chunks() || moved;
  return open_chunks() || moved;
}

bool Pipeline::send_copied() {
  bool moved = false;
  for (std::size_t index = first_; index < opened_; ++index) {
    Lane& lane = lanes_[index];
    if (lane.stage != Stage::Copying || lane.parts_left.load(std::memory_order_acquire) != 0) continue;
    release_slots(lane, true);
    const Chunk& chunk = leg_.route.chunks[index];
    if (chunk.sends.count == 0) {
      retire(index);
    } else {
      lane.event = enqueue(index, true, lane.target_slot);
      lane.stage = Stage::Sending;
    }
    ++enqueued_;
    moved = true;
  }
  return moved;
}

bool Pipeline::collect(Stage stage) {
  bool moved = false;
  for (std::size_t index = first_; index < started_; ++index) {
    Lane& lane = lanes_[index];
    if (lane.stage != stage) continue;
    if (!lane.event.done()) break;  // The rest are behind it on the same stream, or nearly so.
    lane.event = {};
    if (may_compress(leg_.route.chunks[index])) compression_->has_crossed(index);
    if (stage == Stage::Sending) {
      retire(index);
    } else {
      lane.stage = Stage::Fetched;
    }
    moved = true;
  }
  return moved;
}

bool Pipeline::start_chunks() {
  const std::size_t before = started_;
  for (; started_ < std::min(lanes_.size(), first_ + leg_.route.window); ++started_) {
    const Chunk& chunk = leg_.route.chunks[started_];
    Lane& lane = lanes_[started_];
    if (chunk.way == Way::Staged && leg_.source != nullptr && !take_slot(leg_.source->down, lane.source_slot)) break;
    lane.in_shared_ring = chunk.way == Way::OneRing;
    if (lane.in_shared_ring && !take_slot(leg_.shared_ring(), lane.target_slot)) break;
    if (chunk.fetches.count > 0) {
      lane.event = enqueue(started_, false, lane.in_shared_ring ? lane.target_slot : lane.source_slot);
      lane.stage = Stage::Fetching;
    }
  }
  return started_ != before;
}

bool Pipeline::open_chunks() {
  const std::size_t before = opened_;
  for (; opened_ < started_ && lanes_[opened_].stage == Stage::Fetched; ++opened_) {
    const Chunk& chunk = leg_.route.chunks[opened_];
    Lane& lane = lanes_[opened_];
    // Whoever holds an upload slot waits for no download slot, so transfers between devices cannot deadlock.
    if (chunk.way == Way::Staged && leg_.target != nullptr && !take_slot(leg_.target->up, lane.target_slot)) break;
    lane.parts_left.store(chunk.parts.count, std::memory_order_relaxed);
    lane.stage = Stage::Copying;
    open_parts_ += chunk.parts.count;
  }
  if (opened_ == before) return false;
  send_copied();  // Chunks with no parts.
  return true;
}

void Pipeline::copy(std::size_t part) {
  const Part& work = leg_.route.parts[part];
  Lane& lane = lanes_[work.chunk];
  if (compression_) {
    compression_->copy(part, leg_.source != nullptr ? lane.source_slot : lane.target_slot);
  } else {
    copy_part(leg_.route, work, lane.source_slot, lane.target_slot);
  }
  lane.parts_left.fetch_sub(1, std::memory_order_release);
}

void Pipeline::retire(std::size_t index) {
  release_slots(lanes_[index], false);
  lanes_[index].stage = Stage::Done;
  if (may_compress(leg_.route.chunks[index])) {
    compression_->retire(index, tally_);
  } else {
    tally_.add(leg_.route, leg_.route.chunks[index]);
  }
}

NativeStream Pipeline::stream_for(std::size_t index, bool is_send) {
  // Gathers share their scratch, so they need the order of one stream.
  const bool alternates =
      compression_ && compression_->has_launched() && leg_.compression.is_in_place && leg_.route.scratch_bytes == 0;
  StreamPool::Lease& first = is_send ? target_stream_ : source_stream_;
  StreamPool::Lease& stream = alternates && index % 2 == 1 ? second_stream_ : first;
  if (!stream) stream = (is_send ? leg_.target : leg_.source)->transfer_streams.take();
  return stream.get();
}

DriverEvent Pipeline::enqueue(std::size_t index, bool is_send, std::byte* slot) {
  const Chunk& chunk = leg_.route.chunks[index];
  NativeStream stream = stream_for(index, is_send);
  if (may_compress(chunk)) {
    if (auto event = compression_->enqueue(index, stream, slot)) return std::move(*event);
  }
  Context& context = *(is_send ? leg_.target : leg_.source)->context;
  Direction direction = is_send ? Direction::Up : Direction::Down;
  if (chunk.way == Way::OnDevice) direction = Direction::OnDevice;

  const auto [first, count] = is_send ? chunk.sends : chunk.fetches;
  DriverEvent event;
  for (std::size_t entry = first; entry < first + count; ++entry) {
    Command command = (is_send ? leg_.route.sends : leg_.route.fetches)[entry];
    const bool is_last = entry + 1 == first + count;
    if (slot != nullptr) (is_send ? command.source : command.target).base = slot;
    if (command.layout != nullptr) {
      // The stream runs in order, so one scratch buffer serves every command.
      context.gather(stream, *command.layout, command.source, is_send ? command.target : leg_.scratch,
                     {command.dense_begin, command.dense_begin + command.size});
      command.source = leg_.scratch;
    }
    if (chunk.way == Way::Peer) {
      event = context.copy_peer(
          stream,
          {leg_.source->context.get(), command.source, leg_.target->context.get(), command.target, command.size},
          is_last);
    } else if (command.layout == nullptr || !is_send) {
      event = context.copy(stream, {direction, command.source, command.target, command.size}, is_last);
    } else if (is_last) {
      event = context.record(stream);
    }
  }
  return event;
}

DriverEvent Pipeline::record_sends() {
  if (target_stream_ && second_stream_) {
    Context& context = *leg_.target->context;
    context.wait(target_stream_.get(), context.record(second_stream_.get()).native());
  }
  return target_stream_ ? leg_.target->context->record(target_stream_.get()) : DriverEvent();
}

bool Pipeline::may_stall() const noexcept {
  const bool gathers = leg_.source != nullptr && leg_.route.scratch_bytes > 0;
  return gathers || first_ < may_need_kernels_ || (compression_ && compression_->may_stall());
}

bool Pipeline::take_slot(Ring& ring, std::byte*& slot) {
  slot = ring.try_take(this, may_stall());
  if (slot == nullptr) {
    is_refused_ = true;
    return false;
  }
  ++slots_held_;
  return true;
}

bool Pipeline::let_slots_stall() noexcept {
  const bool up = leg_.target != nullptr;
  Ring& ring = up ? leg_.target->up : leg_.source->down;
  return std::ranges::all_of(std::span(lanes_).subspan(first_, started_ - first_), [&](const Lane& lane) {
    std::byte* const slot = up ? lane.target_slot : lane.source_slot;
    return slot == nullptr || ring.try_let_stall(slot);
  });
}

void Pipeline::release_slots(Lane& lane, bool source_only) noexcept {
  if (lane.source_slot != nullptr) {
    leg_.source->down.give_back(std::exchange(lane.source_slot, nullptr));
    --slots_held_;
  }
  if (lane.target_slot != nullptr && !source_only) {
    (lane.in_shared_ring ? leg_.shared_ring() : leg_.target->up).give_back(std::exchange(lane.target_slot, nullptr));
    --slots_held_;
  }
}

bool Pipeline::drain() noexcept {
  if (!is_complete() && !std::exchange(is_draining_, true)) {
    if (leg_.source != nullptr) leg_.source->down.leave(this);
    if (leg_.target != nullptr) leg_.target->up.leave(this);
    drained_ = {mark_end(leg_.source, source_stream_), mark_end(leg_.target, target_stream_),
                mark_end(leg_.target != nullptr ? leg_.target : leg_.source, second_stream_)};
  }
  if (!std::ranges::all_of(drained_, &DriverEvent::has_ended)) return false;
  for (Lane& lane : std::span(lanes_).subspan(first_)) {
    release_slots(lane, false);
    lane.event = {};
  }
  drained_ = {};
  source_stream_ = {};
  target_stream_ = {};
  second_stream_ = {};
  return true;
}

}  // namespace gpuferry::detail
