// Compression in the engine: on each device when it is forced, and its choices on a simulated GPU.

#include <algorithm>
#include <cfenv>
#include <thread>

#include "memory/device_state.hpp"
#include "support/compressible.hpp"
#include "support/device_test.hpp"
#include "support/simulated_gpu.hpp"
#include "transfer/compression/governor.hpp"
#include "transfer/compression/scout.hpp"

namespace gpuferry::test {
namespace {

using detail::Governor;
using detail::kKiB;
using detail::kMiB;

const TransferOptions kAlways{.compress = Compress::Always};

/// Small numbers, with no period that a block or a slot shares.
Bytes small_numbers(std::size_t size) {
  std::mt19937_64 random(1);
  const Bytes tile = kDataKinds[2].make(std::min(size, 200 * kKiB + 16), random);
  Bytes bytes(size);
  for (std::size_t at = 0; at < size; at += tile.size())
    std::memcpy(&bytes[at], tile.data(), std::min(tile.size(), size - at));
  return bytes;
}

void upload(const Bytes& bytes, const SimulatedGpu& gpu) { to_device(Tensor::borrow(bytes), gpu.device()); }

bool says(const Tensor& tensor, std::string_view words) {
  return tensor.receipt()->reason.find(words) != std::string::npos;
}

GPUFERRY_GPU_SUITE(Compressed);

TEST_P(Compressed, AnyDataArrivesWholeBothWays) {
  std::mt19937_64 random(1);
  for (const std::size_t size : {1UL, 300UL, 8193UL, 70 * kKiB + 5, 700 * kKiB + 1, 3 * kMiB + 77}) {
    const Bytes bytes = mixed_data(size, random);
    const Tensor tensor = to_device(Tensor::borrow(bytes), device(), kAlways);
    EXPECT_TRUE(holds(tensor, bytes)) << size;
    EXPECT_TRUE(holds(to_host(tensor, kAlways), bytes)) << size;
    Bytes out(size + 3);
    to_host(tensor, Tensor::borrow(std::span(out).subspan(3)), kAlways);
    EXPECT_TRUE(std::ranges::equal(std::span(out).subspan(3), bytes)) << size;
  }
}

TEST_P(Compressed, TheReceiptNamesTheCodecsAndWhatCrossed) {
  Bytes bytes = small_numbers(2 * kMiB);
  std::ranges::copy(random_bytes(kMiB), back_inserter(bytes));
  const Tensor tensor = to_device(Tensor::borrow(bytes), device(), kAlways);
  EXPECT_TRUE(holds(tensor, bytes));
  const Receipt& receipt = *tensor.receipt();
  ASSERT_EQ(receipt.codecs.size(), 1U);
  EXPECT_EQ(receipt.codecs[0].name, "frame");
  EXPECT_EQ(receipt.codecs[0].bytes, 2 * kMiB);
  EXPECT_EQ(receipt.codecs[0].wire_bytes, 256U * (2048 + 64));
  EXPECT_EQ(receipt.bytes, bytes.size());
  EXPECT_EQ(receipt.copies, device().backend() == Backend::OpenCL ? 3 : 2);
  if (!device().state().open().copies_directly) {
    EXPECT_EQ(receipt.wire_bytes, kMiB + receipt.codecs[0].wire_bytes);
  }
  EXPECT_TRUE(to_device(Tensor::borrow(bytes), device(), {.compress = Compress::Never}).receipt()->codecs.empty());
}

TEST_P(Compressed, ReceiptsAddUp) {
  const Bytes bytes = small_numbers(kMiB);
  const Receipt one = *to_device(Tensor::borrow(bytes), device(), kAlways).receipt();
  Receipt total;
  total.add(one);
  total.add(one);
  EXPECT_EQ(std::tie(total.copies, total.reason), std::tie(one.copies, one.reason));
  EXPECT_EQ(total.bytes, 2 * kMiB);
  EXPECT_EQ(total.wire_bytes, 2 * one.wire_bytes);
  EXPECT_EQ(total.seconds, 2 * one.seconds);
  ASSERT_EQ(total.hops.size(), one.hops.size());
  EXPECT_EQ(total.hops.front().bytes, 2 * one.hops.front().bytes);
  EXPECT_EQ(total.hops.front().operations, 2 * one.hops.front().operations);
  ASSERT_EQ(total.codecs.size(), 1U);
  EXPECT_EQ(total.codecs[0].bytes, 2 * kMiB);
  EXPECT_EQ(total.codecs[0].wire_bytes, 2 * one.codecs.at(0).wire_bytes);
}

TEST_P(Compressed, ListsStridesAndConversionsAreCompressedToo) {
  const Bytes bytes = small_numbers(5 * kMiB);
  std::vector<Data> sources{Tensor::borrow(bytes)};
  for (std::size_t index = 0; index < 40; ++index) {
    sources.emplace_back(Tensor::borrow(std::span(bytes).subspan(index * 64 * kKiB, 9000 + index * 777)));
  }
  const std::vector<Data> results = to_device(sources, device(), kAlways);
  const std::vector<Data> back = to_host(results, kAlways);
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const auto expected =
        std::span(bytes).subspan(index == 0 ? 0 : (index - 1) * 64 * kKiB, std::get<Tensor>(sources[index]).nbytes());
    EXPECT_TRUE(holds(std::get<Tensor>(results[index]), expected)) << index;
    EXPECT_TRUE(holds(std::get<Tensor>(back[index]), expected)) << index;
  }
  const Receipt& receipt = *std::get<Tensor>(results[0]).receipt();
  EXPECT_GT(receipt.codecs.at(0).bytes, bytes.size());

  const Tensor strided = Tensor::adopt(Device::cpu(), const_cast<std::uint8_t*>(bytes.data()), dtype_of<std::int64_t>,
                                       {50'000}, {.strides = {16}});
  const Tensor narrow = to_device(strided, device(), {.dtype = dtype_of<std::int32_t>, .compress = Compress::Always});
  EXPECT_FALSE(narrow.receipt()->codecs.empty());
  Bytes expected;
  for (std::size_t index = 0; index < 50'000; ++index)
    expected.insert(expected.end(), &bytes[16 * index], &bytes[16 * index + 4]);
  EXPECT_TRUE(holds(narrow, expected));
}

TEST_P(Compressed, AResultOrderedOnAStreamIsWholeThere) {
  const Bytes bytes = small_numbers(9 * kMiB);
  const Stream stream(device());
  const Tensor tensor =
      to_device_async(Tensor::borrow(bytes), device(), {.stream = stream, .compress = Compress::Always}).result();
  EXPECT_TRUE(holds(to_host(tensor, {.stream = stream}), bytes));
}

TEST_P(Compressed, NoKernelWritesAnAdoptedBufferThatIsReadOnlyToKernels) {
  if (device().backend() != Backend::OpenCL) GTEST_SKIP() << "only OpenCL's buffers have an access mode";
  const Bytes bytes = small_numbers(100 * kKiB);
  const Tensor owner = empty({std::ssize(bytes)}, DType(), device(), {.access = Access::ReadOnly});
  const Tensor adopted = Tensor::adopt(device(), owner.native(), DType(), owner.shape());
  EXPECT_EQ(adopted.access(), Access::ReadOnly);
  const Receipt receipt = copy(Tensor::borrow(bytes), adopted, kAlways);
  EXPECT_TRUE(receipt.codecs.empty());
  EXPECT_NE(receipt.reason.find("no kernel may write the target"), std::string::npos);
  EXPECT_TRUE(holds(adopted, bytes));
}

TEST(Conversion, RoundsToNearestWhateverTheThreadIsSetTo) {
  const std::vector<double> values{1 + 0x1p-40};
  std::fesetround(FE_UPWARD);
  const Tensor result = to_device(Tensor::borrow(values), Device::cpu(), {.dtype = dtype_of<float>});
  const volatile double tiny = 0x1p-80;
  const volatile double sum = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(*result.data<const float>(), 1.0F);
  EXPECT_GT(sum, 1.0);
}

TEST(Compression, ReceiptsAgreeWithWhatTheDriverSaw) {
  const SimulatedGpu gpu;
  std::mt19937_64 random(2);
  const Bytes bytes = mixed_data(3 * kMiB + 3, random);
  const Tensor tensor = to_device(Tensor::borrow(bytes), gpu.device(), kAlways);
  EXPECT_EQ(tensor.receipt()->wire_bytes, gpu.driver().link_bytes.exchange(0));
  EXPECT_EQ(tensor.receipt()->hops.back().operations, gpu.driver().launches.exchange(0));
  const Tensor back = to_host(tensor, kAlways);
  EXPECT_LT(back.receipt()->wire_bytes, bytes.size());
  EXPECT_EQ(back.receipt()->wire_bytes, gpu.driver().link_bytes);
  EXPECT_EQ(back.receipt()->hops.front().operations, gpu.driver().launches);
  EXPECT_EQ(back.receipt()->copies, 2);
}

TEST(Compression, PaddingIsClearedAsOnThePlainRoute) {
  const SimulatedGpu gpu;
  const Bytes bytes = small_numbers(40'001);
  upload(Bytes(80'384, 0xee), gpu);
  const std::vector<Data> sources{Tensor::borrow(bytes), Tensor::borrow(std::span(bytes).subspan(16))};
  const std::vector<Data> results = to_device(sources, gpu.device(), kAlways);
  ASSERT_FALSE(std::get<Tensor>(results[0]).receipt()->codecs.empty());
  const auto* const first = static_cast<const std::uint8_t*>(std::get<Tensor>(results[0]).data());
  const std::span gap(first + bytes.size(), static_cast<const std::uint8_t*>(std::get<Tensor>(results[1]).data()));
  EXPECT_GT(gap.size(), 0U);
  EXPECT_EQ(std::ranges::count(gap, 0), std::ssize(gap));
}

TEST(Compression, AutoLaunchesNothingForRandomBytesSmallTransfersOrFewThreads) {
  const SimulatedGpu gpu({.threads = 8});
  upload(random_bytes(17 * kMiB), gpu);
  upload(small_numbers(8 * kMiB), gpu);
  EXPECT_EQ(gpu.driver().launches, 0U);
  const SimulatedGpu few({.threads = 2});
  upload(small_numbers(17 * kMiB), few);
  EXPECT_EQ(few.driver().launches, 0U);
}

TEST(Compression, AutoCompressesOnASlowLinkUnlessKernelsCannotRun) {
  const SimulatedGpu gpu({.threads = 4});
  const Bytes bytes = small_numbers(24 * kMiB);
  gpu.device().state().open().history.link_cost = 1e-6;
  gpu.driver().holds_kernels = true;
  const Tensor plain = to_device(Tensor::borrow(bytes), gpu.device());
  EXPECT_TRUE(plain.receipt()->codecs.empty());
  EXPECT_EQ(gpu.driver().launches, 1U);
  gpu.driver().holds_kernels = false;
  // The scout's thread may get no core in time.
  EXPECT_TRUE(eventually([&] {
    const Tensor tensor = to_device(Tensor::borrow(bytes), gpu.device());
    EXPECT_TRUE(holds(tensor, bytes));
    return tensor.receipt()->wire_bytes < bytes.size();
  }));
}

TEST(Compression, AutoTimesTheLinkOnlyByChunksThatHadItAlone) {
  const SimulatedGpu gpu({.threads = 4});
  detail::LinkHistory& history = gpu.device().state().open().history;
  const Bytes bytes = random_bytes(33 * kMiB);
  history.last_upload_end = detail::Clock::time_point::max();  // As if another upload ended during each chunk.
  upload(bytes, gpu);
  EXPECT_EQ(history.link_cost, 0);
  EXPECT_LE(history.last_upload_end.load(), detail::Clock::now());
  upload(bytes, gpu);
  EXPECT_GT(history.link_cost, 0);
}

TEST(Compression, AnUploadThatMeasuredNothingKeepsWhatAnotherLearntMeanwhile) {
  const SimulatedGpu gpu({.threads = 4});
  const Bytes bytes = random_bytes(17 * kMiB);
  gpu.driver().holds_uploads = true;
  auto transfer = to_device_async(Tensor::borrow(bytes), gpu.device());
  EXPECT_TRUE(eventually([&] { return gpu.driver().uploads > 0; }));
  gpu.device().state().open().history.link_cost = 1e-6;
  gpu.driver().holds_uploads = false;
  transfer.wait();
  EXPECT_EQ(gpu.device().state().open().history.link_cost, 1e-6);
}

TEST(Compression, AutoSamplesADownloadOnlyOnceItsProducerHasRun) {
  const SimulatedGpu gpu({.threads = 8, .memory = 512 * kMiB});
  gpu.device().state().open().history.link_cost = 1e-6;
  Bytes bytes(128 * kMiB);
  const Tensor tensor = to_device(Tensor::borrow(bytes), gpu.device(), {.compress = Compress::Never});
  const auto download = [&](const TransferOptions& options) {
    return to_host(tensor, Tensor::borrow(bytes), options).receipt()->wire_bytes;
  };
  EXPECT_TRUE(eventually([&] { return download({}) < bytes.size(); }));

  const Stream stream(gpu.device());
  const auto is_written = std::make_shared<std::atomic<bool>>(false);
  SimulatedGpu::hold(stream, is_written);
  const std::jthread producer([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const Bytes noise = random_bytes(kMiB);
    for (std::size_t at = 0; at < bytes.size(); at += kMiB)
      std::memcpy(tensor.data<std::uint8_t>() + at, noise.data(), kMiB);
    *is_written = true;
  });
  gpu.driver().launches = 0;
  EXPECT_GE(download({.stream = stream}), bytes.size());
  EXPECT_LE(gpu.driver().launches, 1U);
}

TEST(Compression, AlwaysSaysWhyItCannot) {
  const Bytes bytes = small_numbers(kMiB);
  const SimulatedGpu broken({.kernel_problem = "no image for this chip"});
  EXPECT_TRUE(says(to_device(Tensor::borrow(bytes), broken.device(), kAlways), "no image for this chip"));
  EXPECT_TRUE(says(to_device(Tensor::borrow(bytes), Device::cpu(), kAlways), "nothing is compressed"));

  const SimulatedGpu unpinned({.can_pin = false});
  const Tensor through_scratch = to_device(Tensor::borrow(bytes), unpinned.device(), kAlways);
  EXPECT_TRUE(holds(through_scratch, bytes));
  EXPECT_EQ(through_scratch.receipt()->copies, 4);
  EXPECT_TRUE(says(to_host(through_scratch, kAlways), "the ring is not pinned"));
  EXPECT_TRUE(says(to_device(Tensor::borrow(bytes), unpinned.device(), {.max_copies = 3, .compress = Compress::Always}),
                   "max_copies"));
}

TEST(Compression, NoKernelIsLeftBehindOneThatWaitsForTheHost) {
  const SimulatedGpu gpu;
  detail::OpenDevice& device = gpu.device().state().open();
  const Bytes bytes = small_numbers(12 * kMiB);
  gpu.driver().holds_kernels = true;
  const auto transfer = to_device_async(Tensor::borrow(bytes), gpu.device(), kAlways);
  ASSERT_TRUE(eventually([&] { return gpu.driver().launches >= detail::Ring::kSlots - 1; }));
  upload(small_numbers(kMiB), gpu);  // The stuck chunks leave it a slot.
  device.context->count_live(1);
  upload(small_numbers(4 * kMiB), gpu);
  EXPECT_TRUE(device.context->has_transfer_kernels());
  gpu.driver().holds_kernels = false;
  ASSERT_TRUE(eventually([&] { return !device.context->has_transfer_kernels(); }));
  detail::await_transfer_kernels(device);
  gpu.driver().holds_kernels = true;
  EXPECT_TRUE(holds(transfer.result(), bytes));
  EXPECT_TRUE(says(transfer.result(), "compression stopped"));
  EXPECT_TRUE(says(to_device(Tensor::borrow(bytes), gpu.device(), kAlways), "kernels may be waiting"));
  device.context->count_live(-1);
}

TEST(Compression, StuckUploadsTogetherLeaveASlot) {
  const SimulatedGpu gpu;
  const Bytes bytes = small_numbers(12 * kMiB);
  gpu.driver().holds_kernels = true;
  const auto first = to_device_async(Tensor::borrow(bytes), gpu.device(), kAlways);
  const auto second = to_device_async(Tensor::borrow(bytes), gpu.device(), kAlways);
  ASSERT_TRUE(eventually([&] { return gpu.driver().launches >= detail::Ring::kSlots - 1; }));
  EXPECT_NO_THROW(to_device(Tensor::borrow(bytes), gpu.device(),
                            {.compress = Compress::Never, .timeout = std::chrono::seconds(20)}));
  EXPECT_EQ(gpu.driver().launches, detail::Ring::kSlots - 1);
  gpu.driver().holds_kernels = false;
  EXPECT_TRUE(holds(first.result(), bytes));
  EXPECT_TRUE(holds(second.result(), bytes));
}

TEST(Compression, ACopyWithATimeoutQueuesNoDecoder) {
  const SimulatedGpu gpu;
  const Bytes bytes = small_numbers(kMiB);
  const Tensor target = empty({std::ssize(bytes)}, DType(), gpu.device());
  const Receipt receipt =
      copy(Tensor::borrow(bytes), target, {.compress = Compress::Always, .timeout = std::chrono::seconds(20)});
  EXPECT_EQ(gpu.driver().launches, 0U);
  EXPECT_NE(receipt.reason.find("after the timeout"), std::string::npos);
  EXPECT_TRUE(holds(target, bytes));
}

TEST(Compression, APlanFollowsAlways) {
  const SimulatedGpu gpu;
  const Tensor pinned = empty({kMiB}, DType(), gpu.device(), {.memory = MemoryKind::Pinned});
  std::memset(pinned.data(), 0, kMiB);
  EXPECT_EQ(plan(pinned, gpu.device()).copies, 1);
  EXPECT_EQ(plan(pinned, gpu.device(), kAlways).copies, 2);
  EXPECT_EQ(gpu.driver().launches, 0U);
  EXPECT_EQ(to_device(pinned, gpu.device(), kAlways).receipt()->copies, 2);

  const Plan refused = plan(pinned, gpu.device(), {.max_copies = 1, .compress = Compress::Always});
  EXPECT_FALSE(refused.may_compress);
  EXPECT_NE(refused.reason.find("max_copies"), std::string::npos);
}

TEST(Compression, ATimeoutEndsTheWaitForAKernelThatCannotRun) {
  const SimulatedGpu gpu;
  Bytes bytes = small_numbers(2 * kMiB);
  const Tensor tensor = to_device(Tensor::borrow(bytes), gpu.device());
  const TransferOptions options{.compress = Compress::Always, .timeout = std::chrono::milliseconds(20)};
  gpu.driver().holds_kernels = true;
  EXPECT_TRUE(fails(ErrorCode::TimedOut, "", [&] { to_device(Tensor::borrow(bytes), gpu.device(), options); }));
  EXPECT_TRUE(fails(ErrorCode::TimedOut, "", [&] { to_host(tensor, Tensor::borrow(bytes), options); }));
  gpu.driver().holds_kernels = false;
  EXPECT_TRUE(holds(to_device(Tensor::borrow(bytes), gpu.device(), kAlways), bytes));
  EXPECT_TRUE(eventually([&] { return !gpu.device().state().open().context->has_transfer_kernels(); }));
}

TEST(Compression, EachDriverFaultIsAnErrorAndTheNextCallWorks) {
  const SimulatedGpu gpu;
  const Bytes bytes = small_numbers(kMiB + 8);
  const auto round_trip = [&] { return to_host(to_device(Tensor::borrow(bytes), gpu.device(), kAlways), kAlways); };
  round_trip();
  for (long call = 1; gpu.driver().calls_until_fault == 0; ++call) {
    gpu.driver().calls_until_fault = call;
    try {
      const Tensor back = round_trip();
      const long left = gpu.driver().calls_until_fault.exchange(0);
      EXPECT_TRUE(holds(back, bytes));
      gpu.driver().calls_until_fault = left;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::Driver);
    }
    EXPECT_TRUE(eventually([&] { return !gpu.device().state().open().context->has_transfer_kernels(); }));
  }
}

constexpr Governor::Costs kFastLink{.link = 1 / 50e9, .copy = 1 / 10e9};

TEST(Governor, TriesOnlyWhereTheLinkIsNearTheLimit) {
  EXPECT_TRUE(Governor(16, kFastLink).approves());
  EXPECT_FALSE(Governor(3, kFastLink).approves());
  Governor slow_link(3, {});
  EXPECT_FALSE(slow_link.approves());
  slow_link.add({.bytes = 64 * kMiB, .cpu_seconds = 64 * kMiB / 10e9, .link_seconds = 64 * kMiB / 12e9});
  EXPECT_TRUE(slow_link.approves());
  EXPECT_DOUBLE_EQ(slow_link.measured().value_or(Governor::Costs{}).link, 1 / 12e9);
}

TEST(Governor, BacksOffWhenKernelsOrEncodersAreSlowAndTriesAgainLater) {
  const Governor::Outcome plain{.bytes = 4 * kMiB, .cpu_seconds = 400e-6, .link_seconds = 84e-6};
  const Governor::Outcome good{.bytes = 4 * kMiB, .was_tried = true, .cpu_seconds = 400e-6, .link_seconds = 25e-6};
  for (const auto& [cpu, link] : {std::pair(400e-6, 500e-6), std::pair(8000e-6, 25e-6)}) {
    Governor governor(16, kFastLink);
    const Governor::Outcome bad{.bytes = 4 * kMiB, .was_tried = true, .cpu_seconds = cpu, .link_seconds = link};
    for (int chunk = 0; chunk < 100; ++chunk) governor.add(chunk % 50 == 49 ? bad : good);
    EXPECT_TRUE(governor.approves());
    for (int chunk = 0; chunk < 6; ++chunk) governor.add(bad);
    EXPECT_FALSE(governor.approves());
    EXPECT_GT(governor.gain(), 0);
    for (int chunk = 0; chunk < 16; ++chunk) governor.add(plain);
    EXPECT_TRUE(governor.approves());
  }
}

}  // namespace
}  // namespace gpuferry::test
