#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "core/arithmetic.hpp"
#include "data/dlpack_abi.hpp"
#include "support/bytes.hpp"
#include "support/device_test.hpp"

namespace gpuferry::test {
namespace {

using detail::kMiB;

GPUFERRY_DEVICE_SUITE(Tensors);

/// A random strided view into a buffer of `extent` bytes.
struct View {
  View(std::mt19937& random, bool may_broadcast) {
    dtype.lanes = std::array<std::uint16_t, 7>{1, 2, 3, 4, 8, 16, 40}.at(random() % 7);
    shape.resize(random() % 5);
    for (auto& size : shape) size = 1 + static_cast<std::int64_t>(random() % (shape.size() <= 2 ? 150 : 9));
    lay_out(random, may_broadcast);
  }

  void lay_out(std::mt19937& random, bool may_broadcast) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    strides.assign(shape.size(), 0);
    offset = random() % 2 * 3;
    auto step = static_cast<std::int64_t>(dtype.item_size());
    for (const std::size_t axis : order) {
      if (may_broadcast && random() % 8 == 0) continue;
      step = random() % 3 == 0 ? 2 * step : step + (random() % 8 == 0 ? 1 : 0);
      strides[axis] = random() % 4 == 0 ? -step : step;
      if (strides[axis] < 0) offset += (shape[axis] - 1) * step;
      step *= shape[axis];
    }
    extent = step + 3;
  }

  [[nodiscard]] Tensor over(const Tensor& buffer) const {
    return Tensor::adopt(buffer.device(), buffer.native(), dtype, shape,
                         {.strides = strides, .offset = buffer.offset() + offset});
  }

  /// The place of each element, in row-major order.
  [[nodiscard]] std::vector<std::size_t> places() const {
    std::vector<std::size_t> all{offset};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::vector<std::size_t> finer;
      for (const std::size_t place : all) {
        for (std::int64_t i = 0; i < shape[axis]; ++i) finer.push_back(place + i * strides[axis]);
      }
      all = finer;
    }
    return all;
  }

  [[nodiscard]] Bytes read(const Bytes& buffer) const {
    Bytes dense;
    for (const std::size_t place : places())
      dense.insert(dense.end(), &buffer[place], &buffer[place] + dtype.item_size());
    return dense;
  }

  DType dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::size_t offset = 0;
  std::size_t extent = 0;
};

TEST_P(Tensors, EverySizeRoundTripsAsASnapshot) {
  for (const std::size_t size : {0UL, 1UL, 4097UL, kMiB / 2, kMiB / 2 + 1, 8 * kMiB, 70 * kMiB + 5}) {
    const Bytes bytes = random_bytes(size, size);
    Bytes source = bytes;
    const Tensor tensor = to_device(Tensor::borrow(source), device());
    source.assign(size, 0);
    EXPECT_EQ(tensor.receipt()->bytes, size);
    EXPECT_TRUE(holds(to_host(tensor), bytes));
    to_host(tensor, Tensor::borrow(source));
    EXPECT_TRUE(source == bytes) << size;
  }
  EXPECT_LE(device().memory_stats().staging, 128 * kMiB);
}

TEST_P(Tensors, RandomStridesWorkAtEveryEnd) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const View view(random, true);
    const Bytes buffer = random_bytes(view.extent, seed);
    const Bytes expected = view.read(buffer);
    const Tensor uploaded = to_device(view.over(Tensor::borrow(buffer)), device());
    ASSERT_TRUE(uploaded.contiguous());
    ASSERT_LE(uploaded.receipt()->copies, 2);
    ASSERT_TRUE(holds(uploaded, expected));

    const Tensor whole = to_device(Tensor::borrow(buffer), device());
    ASSERT_TRUE(holds(to_host(view.over(whole)), expected));
    ASSERT_TRUE(holds(to_device(view.over(whole), device(), {.copy = true}), expected));

    View out = view;
    out.lay_out(random, false);
    Bytes target(out.extent, 7);
    to_host(view.over(whole), out.over(Tensor::borrow(target)));
    ASSERT_TRUE(out.read(target) == expected);
    for (const std::size_t place : out.places()) std::memset(&target[place], 7, out.dtype.item_size());
    ASSERT_TRUE(target == Bytes(out.extent, 7)) << "bytes between the elements were written";
  }
}

TEST_P(Tensors, ALargeTransposeIsCutAcrossChunks) {
  constexpr std::int64_t kRows = 1531;
  constexpr std::int64_t kColumns = 1777;
  std::vector<std::int32_t> values(kRows * kColumns);
  std::iota(values.begin(), values.end(), 0);
  std::vector<std::int32_t> transposed(values.size());
  for (const std::int32_t value : values) transposed[value % kColumns * kRows + value / kColumns] = value;
  const std::span expected(reinterpret_cast<const std::uint8_t*>(transposed.data()), 4 * transposed.size());

  const auto transpose = [](const Tensor& flat) {
    return Tensor::adopt(flat.device(), flat.native(), flat.dtype(), {kColumns, kRows}, {.strides = {4, 4 * kColumns}});
  };
  EXPECT_TRUE(holds(to_device(transpose(Tensor::borrow(values)), device()), expected));
  const Tensor there = to_device(Tensor::borrow(values), device());
  // The second download finds pinned memory, where the device offers it.
  for (int round = 0; round < 2; ++round) EXPECT_TRUE(holds(to_host(transpose(there)), expected));
}

TEST_P(Tensors, TheOtherByteOrderIsPutRight) {
  const Bytes bytes{1, 2, 3, 4, 5, 6, 7, 8};
  const auto moved = [&](const char* name, std::int64_t count) {
    return to_device(Tensor::adopt(Device::cpu(), bytes.data(), DType::parse(name), {count}, {.byte_swapped = true}),
                     device());
  };
  EXPECT_TRUE(holds(moved("uint8", 8), bytes));
  EXPECT_TRUE(holds(moved("float16", 4), Bytes{2, 1, 4, 3, 6, 5, 8, 7}));
  EXPECT_TRUE(holds(moved("complex64", 1), Bytes{4, 3, 2, 1, 8, 7, 6, 5}));
  EXPECT_TRUE(holds(moved("int64", 1), Bytes{8, 7, 6, 5, 4, 3, 2, 1}));
}

TEST_P(Tensors, ElementsNarrowerThanAByteStayPacked) {
  const Bytes bytes = random_bytes(6);
  const DType six_bits = DType::parse("float6_e2m3fn");
  EXPECT_TRUE(holds(to_device(Tensor::adopt(Device::cpu(), bytes.data(), six_bits, {7}), device()), bytes));
  EXPECT_TRUE(fails(ErrorCode::Unsupported, "cannot be strided",
                    [&] { Tensor::adopt(Device::cpu(), bytes.data(), six_bits, {2}, {.strides = {2}}); }));
}

TEST_P(Tensors, OwnMemoryIsAliasedUnlessACopyIsAsked) {
  const Bytes bytes = random_bytes(1000);
  const Tensor tensor = to_device(Tensor::borrow(bytes), device());
  const Tensor alias = to_device(tensor, device(), {.max_copies = 0});
  const Tensor copy = to_device(tensor, device(), {.copy = true});
  EXPECT_EQ(alias.native(), tensor.native());
  EXPECT_EQ(alias.receipt()->copies, 0);
  EXPECT_NE(copy.native(), tensor.native());
  EXPECT_EQ(copy.receipt()->copies, 1);
  EXPECT_EQ(copy.receipt()->wire_bytes, 0U);
  EXPECT_TRUE(holds(copy, bytes));
}

TEST_P(Tensors, ANestFromEveryDeviceGoesAsOneTransfer) {
  std::vector<Bytes> contents;
  std::vector<Data> sources;
  const std::vector<Device> all = devices();
  for (std::size_t i = 0; i < 300; ++i) {
    const Tensor host = Tensor::borrow(contents.emplace_back(random_bytes(i == 77 ? 5 * kMiB : i * 13 % 1000, i)));
    sources.emplace_back(i % 50 < all.size() ? to_device(host, all[i % 50]) : host);
  }
  const std::vector<Data> there = to_device(sources, device());
  const std::vector<Data> back = to_host(there);
  const Receipt* receipt = std::get<Tensor>(there.front()).receipt();
  for (std::size_t i = 0; i < contents.size(); ++i) {
    ASSERT_EQ(std::get<Tensor>(there[i]).device(), device());
    ASSERT_EQ(std::get<Tensor>(there[i]).receipt(), receipt);
    ASSERT_TRUE(holds(std::get<Tensor>(back[i]), contents[i])) << i;
  }
  for (const Hop& hop : receipt->hops) EXPECT_LT(hop.operations, 100U);
}

TEST_P(Tensors, ABadOutIsRefusedAndLeftAlone) {
  const Bytes bytes = random_bytes(8);
  const Tensor tensor = to_device(Tensor::borrow(bytes), device());
  Bytes out(9, 7);
  const auto refuses = [&](const char* words, DType dtype, Dims shape, const AdoptOptions& options) {
    return fails(ErrorCode::InvalidArgument, words,
                 [&] { to_host(tensor, Tensor::adopt(Device::cpu(), out.data(), dtype, shape, options)); });
  };
  EXPECT_TRUE(refuses("out is uint8 of shape (9), and the source is uint8 of shape (8)", DType(), {9}, {}));
  EXPECT_TRUE(refuses("out is int8", dtype_of<std::int8_t>, {8}, {}));
  EXPECT_TRUE(refuses("read-only", DType(), {8}, {.read_only = true}));
  EXPECT_TRUE(refuses("overlap", DType(), {8}, {.strides = {0}}));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, device().is_cpu() ? "lies within" : "not on the host",
                    [&] { to_host(tensor, tensor); }));
  EXPECT_EQ(out, Bytes(9, 7));
}

TEST_P(Tensors, DLPackSharesMemoryUntilTheDeleterRuns) {
  GPUFERRY_SKIP_IF_SIMULATED();
  const Bytes bytes = random_bytes(48);
  const std::size_t in_use = device().memory_stats().in_use;
  DLManagedTensorVersioned* managed =
      to_dlpack(to_device(Tensor::adopt(Device::cpu(), bytes.data(), dtype_of<float>, {3, 4}), device()));
  EXPECT_EQ(managed->major, 1U);
  EXPECT_EQ(managed->dl_tensor.strides[0], 4);
  EXPECT_GT(device().memory_stats().in_use, in_use);
  EXPECT_TRUE(holds(from_dlpack(to_dlpack_legacy(from_dlpack(managed))), bytes));
  EXPECT_EQ(device().memory_stats().in_use, in_use);
}

TEST(DLPack, AMalformedTensorIsRefusedAndStillDeletedOnce) {
  const auto refused = [](const char* words, void (*spoil)(DLManagedTensorVersioned&)) {
    int deletions = 0;
    std::array<std::int64_t, 2> dims{4, 1};
    DLManagedTensorVersioned managed{
        1,          0,
        &deletions, [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
        0,          {&deletions, 1, 0, 1, 1, 8, 1, dims.data(), &dims[1], 0}};
    spoil(managed);
    try {
      from_dlpack(&managed);
    } catch (const Error& error) {
      return deletions == 1 && std::strstr(error.what(), words) != nullptr;
    }
    return false;
  };
  EXPECT_TRUE(refused("version 2.0", [](auto& managed) { managed.major = 2; }));
  EXPECT_TRUE(refused("-1 axes", [](auto& managed) { managed.dl_tensor.ndim = -1; }));
  EXPECT_TRUE(refused("no shape", [](auto& managed) { managed.dl_tensor.shape = nullptr; }));
  EXPECT_TRUE(refused("negative", [](auto& managed) { managed.dl_tensor.shape[0] = -4; }));
  EXPECT_TRUE(refused("2^63", [](auto& managed) { managed.dl_tensor.strides[0] = INT64_MIN; }));
  EXPECT_TRUE(refused("null", [](auto& managed) { managed.dl_tensor.data = nullptr; }));
  EXPECT_TRUE(refused("no bits", [](auto& managed) { managed.dl_tensor.bits = 0; }));
  EXPECT_TRUE(refused("device type 7", [](auto& managed) { managed.dl_tensor.device_type = 7; }));
}

}  // namespace
}  // namespace gpuferry::test
