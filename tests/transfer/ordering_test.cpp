// Streams, waits and threads, on each device.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <future>
#include <thread>

#include "core/arithmetic.hpp"
#include "support/bytes.hpp"
#include "support/device_test.hpp"
#include "support/stall.hpp"

namespace gpuferry::test {
namespace {

using detail::kMiB;
using namespace std::chrono_literals;

GPUFERRY_GPU_SUITE(Ordering);
GPUFERRY_DEVICE_SUITE(Concurrency);

/// A tensor that holds `before`, and `after` once its stalled stream is released.
struct BeingWritten {
  explicit BeingWritten(const Device& device)
      : source(to_device(Tensor::borrow(after), device)),
        tensor(to_device(Tensor::borrow(before), device)),
        stream(device),
        stall(stream) {
    source.record_stream(stream);
    enqueue_copy(stream, source, tensor);
  }

  Bytes before = random_bytes(kMiB, 1);
  Bytes after = random_bytes(kMiB, 2);
  Tensor source;
  Tensor tensor;
  Stream stream;
  Stall stall;
};

TEST_P(Ordering, ADownloadFollowsTheStreamThatItIsGiven) {
  BeingWritten data(device());
  const auto download = to_host_async(data.tensor, {.stream = data.stream});
  EXPECT_TRUE(fails(ErrorCode::TimedOut, "to_host(" + device().name() + "): timed out", [&] { download.wait(20ms); }));
  data.stall.release();
  EXPECT_TRUE(holds(download.result(), data.after));
}

TEST_P(Ordering, WithoutAStreamItFollowsTheRecordedOnes) {
  for (const bool is_borrowed : {false, true}) {
    BeingWritten data(device());
    data.tensor.record_stream(is_borrowed ? Stream::borrow(device(), data.stream.native()) : data.stream);
    EXPECT_TRUE(fails(ErrorCode::TimedOut, "", [&] { to_device(data.tensor, device(), {.timeout = 10ms}); }));
    const auto download = to_host_async(data.tensor);
    EXPECT_TRUE(fails(ErrorCode::TimedOut, "", [&] { download.wait(20ms); }));
    data.stall.release();
    EXPECT_TRUE(holds(download.result(), data.after));
  }
}

TEST_P(Ordering, AdoptedDataIsReadAndAliasedAfterItsEvent) {
  BeingWritten data(device());
  const Tensor adopted =
      Tensor::adopt(device(), data.tensor.native(), DType(), data.tensor.shape(), {.ready = data.stream.record()});
  EXPECT_TRUE(fails(ErrorCode::TimedOut, "", [&] { to_device(adopted, device(), {.timeout = 10ms}); }));

  // On a stream, the alias is there at once, and that stream waits in our place.
  const Stream consumer(device());
  const Tensor alias = to_device_async(adopted, device(), {.stream = consumer}).result();
  const Event after = consumer.record();
  EXPECT_FALSE(after.done());
  data.stall.release();
  EXPECT_TRUE(holds(alias, data.after));
  EXPECT_EQ(alias.receipt()->copies, 0);
}

TEST_P(Ordering, AStreamOrderedResultIsCompleteOnThatStreamAndOnRecordedOnes) {
  const Bytes bytes = random_bytes(24 * kMiB);
  const Stream stream(device());
  const Stream other(device());
  const Tensor first = empty({std::ssize(bytes)}, DType(), device());
  const Tensor second = empty({std::ssize(bytes)}, DType(), device());
  const Tensor result = to_device_async(Tensor::borrow(bytes), device(), {.stream = stream}).result();
  enqueue_copy(stream, result, first);
  result.record_stream(other);
  enqueue_copy(other, result, second);
  EXPECT_TRUE(holds(to_host(first, {.stream = stream}), bytes));
  EXPECT_TRUE(holds(to_host(second, {.stream = other}), bytes));
  EXPECT_EQ(result.receipt()->bytes, bytes.size());
}

TEST_P(Ordering, DroppedMemoryIsNotReusedWhileAStreamReadsIt) {
  const Bytes old_bytes = random_bytes(9 * kMiB, 1);
  const Bytes new_bytes = random_bytes(9 * kMiB, 2);
  for (const bool is_borrowed : {false, true}) {
    device().trim();
    const Tensor seen = empty({std::ssize(old_bytes)}, DType(), device());
    std::optional<Tensor> dropped = to_device(Tensor::borrow(old_bytes), device());
    const Stream stream(device());
    Stall stall(stream);
    dropped->record_stream(is_borrowed ? Stream::borrow(device(), stream.native()) : stream);
    enqueue_copy(stream, *dropped, seen);
    dropped.reset();
    const Tensor next = to_device(Tensor::borrow(new_bytes), device());
    stall.release();
    EXPECT_TRUE(holds(to_host(seen, {.stream = stream}), old_bytes));
    EXPECT_TRUE(holds(next, new_bytes));
  }
}

TEST_P(Ordering, AForeignDeleterWaitsForRecordedStreamsAndRunsOnTheUsersThread) {
  const Tensor memory = empty({16}, DType(), device());
  const Stream stream(device());
  Stall stall(stream);
  std::thread::id deleter;
  Tensor::adopt(device(), memory.native(), DType(), {16},
                {.owner = std::shared_ptr<void>(memory.native(), [&](void*) { deleter = std::this_thread::get_id(); })})
      .record_stream(stream);
  device().trim();
  EXPECT_EQ(deleter, std::thread::id());
  stall.release();
  stream.synchronize();
  device().trim();
  EXPECT_EQ(deleter, std::this_thread::get_id());
}

TEST_P(Ordering, ManyStalledStreamsDelayNoOtherTransfer) {
  const Bytes bytes = random_bytes(3 * kMiB);
  const Tensor there = to_device(Tensor::borrow(bytes), device());
  EXPECT_TRUE(holds(there, bytes));
  std::vector<Stream> streams;
  while (streams.size() < 64) streams.emplace_back(device());
  std::deque<Stall> stalls;
  std::vector<Transfer<Tensor>> stalled;
  for (const Stream& stream : streams) {
    stalls.emplace_back(stream);
    stalled.push_back(to_host_async(there, {.stream = stream}));
  }
  for (const std::size_t size : {bytes.size(), std::size_t{8}, std::size_t{1001}}) {
    const auto part = std::span(bytes).first(size);
    auto passing =
        std::async(std::launch::async, [&] { return holds(to_device(Tensor::borrow(part), device()), part); });
    if (passing.wait_for(20s) != std::future_status::ready) {
      ADD_FAILURE() << size << " bytes are stuck behind the stalled streams";
      stalls.clear();
    }
    EXPECT_TRUE(passing.get());
  }
  EXPECT_FALSE(stalled.back().done());
  stalls.clear();
  for (const auto& transfer : stalled) EXPECT_TRUE(holds(transfer.result(), bytes));
}

TEST_P(Ordering, AStalledTransferEndsByCancelTimeoutOrInterrupt) {
  BeingWritten data(device());
  Bytes out(kMiB, 9);
  const TransferOptions options{.stream = data.stream, .timeout = 10ms};
  EXPECT_TRUE(fails(ErrorCode::TimedOut, "0.01 s", [&] { to_host(data.tensor, Tensor::borrow(out), options); }));

  const auto transfer = to_host_async(data.tensor, Tensor::borrow(out), options);
  transfer.cancel();
  EXPECT_TRUE(transfer.done());
  EXPECT_TRUE(fails(ErrorCode::Cancelled, "cancelled", [&] { transfer.wait(); }));

  struct Interrupt {};
  {
    const InterruptScope scope([] { throw Interrupt(); });
    EXPECT_THROW(to_host(data.tensor, Tensor::borrow(out), {.stream = data.stream}), Interrupt);
  }
  data.stall.release();
  EXPECT_TRUE(holds(to_host(data.tensor, {.stream = data.stream}), data.after));
  EXPECT_EQ(out, Bytes(kMiB, 9));
}

TEST_P(Ordering, ADroppedTransferStillCompletesAndThenLetsGo) {
  BeingWritten data(device());
  const auto out = std::make_shared<Bytes>(kMiB);
  to_host_async(data.tensor, Tensor::adopt(Device::cpu(), out->data(), DType(), {kMiB}, {.owner = out}),
                {.stream = data.stream});
  EXPECT_GT(out.use_count(), 1);
  data.stall.release();
  ASSERT_TRUE(eventually([&] {
    device().trim();
    return out.use_count() == 1;
  }));
  EXPECT_TRUE(*out == data.after);
}

TEST_P(Ordering, AStreamOfAnotherDeviceIsRefused) {
  const Bytes bytes = random_bytes(8);
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "the stream is of cpu",
                    [&] { to_device(Tensor::borrow(bytes), device(), {.stream = Stream(Device::cpu())}); }));
}

TEST_P(Concurrency, ManyThreadsMixSizesDirectionsAndCancellations) {
  const Device shared = device();
  const std::size_t in_use = shared.memory_stats().in_use;
  const Bytes bytes = random_bytes(6 * kMiB);
  std::atomic<int> wrong{0};
  const auto work = [&](std::size_t seed) {
    for (std::size_t round = 0; round < 12; ++round) {
      const std::size_t size = (seed * 7919 + round * 104729) % (std::size_t{64} << (round + seed) % 17);
      const auto part = std::span(bytes).subspan(seed * 1001 + round, size);
      const Tensor source = Tensor::borrow(part);
      if (round % 5 == 0) to_device_async(source, shared).cancel();
      const Tensor there = round % 2 == 0 ? to_device(source, shared)
                                          : to_device_async(source, shared, {.stream = Stream(shared)}).result();
      if (!holds(round % 3 == 0 ? to_host(there) : to_host_async(there).result(), part)) ++wrong;
    }
  };
  std::vector<std::jthread> threads;
  while (threads.size() < 12) threads.emplace_back(work, threads.size());
  threads.clear();
  EXPECT_EQ(wrong, 0);
  EXPECT_TRUE(eventually([&] { return shared.memory_stats().in_use <= in_use; }));
}

TEST_P(Concurrency, AForkedChildReadsResultsAndIsToldToSpawn) {
  const Bytes bytes = random_bytes(2 * kMiB);
  std::optional<Tensor> there = to_device(Tensor::borrow(bytes), device());
  to_host(*there);
  std::optional<Tensor> result = to_host(*there);
  const pid_t child = fork();
  if (child == 0) {
    const bool is_right =
        holds(*result, bytes) && fails(ErrorCode::DeviceUnavailable, "spawn", [&] { to_host(*there); });
    there.reset();
    result.reset();
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  result.reset();
  EXPECT_TRUE(holds(*there, bytes));
}

}  // namespace
}  // namespace gpuferry::test
