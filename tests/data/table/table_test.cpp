#include <sys/mman.h>

#include <array>
#include <memory>
#include <optional>

#include "data/table/arrow_builder.hpp"
#include "support/device_test.hpp"

namespace gpuferry::test {
namespace {

GPUFERRY_DEVICE_SUITE(Tables);

using Strings = std::vector<std::string>;

/// The columns "n" of 1 to 4 and "s" of "a", null, "ccc", "dd".
Built& sample(ArrowBuilder& builder) {
  Built& numbers = builder.integers({1, 2, 3, 4});
  Built& strings = builder.strings({0, 1, 1, 4, 6}, "acccdd", builder.values<std::uint8_t>({0b1101}));
  numbers.schema.name = "n";
  strings.schema.name = "s";
  return builder.field("+s", 4, {nullptr}, {&numbers, &strings}, "");
}
constexpr std::uint64_t kSampleBytes = 16 + 1 + 20 + 6;

Table upload_sample(const Device& device) {
  ArrowBuilder builder;
  return to_device(std::get<Table>(take(sample(builder))), device);
}

template <class Source>
Source reimport(const Source& source, ArrowDeviceArray& array) {
  ArrowSchema schema{};
  source.schema().export_to(&schema);
  return std::get<Source>(from_arrow(&schema, &array));
}

TEST_P(Tables, TheProducerIsReleasedOnceAfterItsLastUse) {
  ArrowBuilder builder;
  Built& built = sample(builder);
  std::optional<Column> column = std::get<Table>(take(built)).column("s").slice(1, 2);
  EXPECT_EQ(built.array.release, nullptr);
  EXPECT_EQ(built.schema_releases, 1);
  const Column moved = to_device(*column, device());
  EXPECT_EQ(built.array_releases, 0);
  column.reset();
  EXPECT_EQ(built.array_releases, 1);
  EXPECT_EQ(strings_of(moved), (Strings{"?", "ccc"}));
}

TEST_P(Tables, ReceiptsCountThePayload) {
  const Table table = upload_sample(device());
  EXPECT_EQ(table.receipt()->bytes, kSampleBytes);
  EXPECT_EQ(to_host(table).receipt()->bytes, kSampleBytes);
  EXPECT_EQ(to_host(table.slice(2, 1)).receipt()->bytes, 4 + 8 + 3);
  const Table aliased = to_device(table, device());
  EXPECT_EQ(aliased.receipt()->copies, 0);
  EXPECT_EQ(aliased.receipt()->bytes, kSampleBytes);
  EXPECT_EQ(aliased.column("n").values().native(), table.column("n").values().native());
}

TEST_P(Tables, AWholeTableComesDownInOneDma) {
  if (device().is_cpu()) GTEST_SKIP() << "cpu has no DMA";
  const Table host = to_host(upload_sample(device()));
  std::uint64_t operations = 0;
  for (const Hop& hop : host.receipt()->hops) operations += hop.source == device().name() ? hop.operations : 0;
  EXPECT_EQ(operations, 1);
}

TEST_P(Tables, BuffersAreAligned) {
  Released<ArrowArray> array;
  to_host(upload_sample(device())).export_to(&array);
  for (int buffer = 0; buffer < 3; ++buffer) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.children[1]->buffers[buffer]) % 64, 0);
  }
}

TEST_P(Tables, ABatchWithAnOffsetGivesItToItsColumns) {
  ArrowBuilder builder;
  Built& built = sample(builder);
  built.array.offset = 2;
  built.array.length = 1;
  EXPECT_EQ(strings_of(to_device(std::get<Table>(take(built)), device()).column(1)), Strings{"ccc"});
}

TEST_P(Tables, ASlicePastRowTwoToThe31MovesOnlyItsBytes) {
  constexpr std::int64_t kStart = (std::int64_t{1} << 31) + 7;
  constexpr std::size_t kValidity = (kStart + 100) * 4;
  constexpr std::size_t kSize = kValidity + kStart / 8 + 100;
  void* pages = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) GTEST_SKIP() << "no address space for a sparse array";
  const std::shared_ptr<void> mapping(pages, [](void* start) { munmap(start, kSize); });
  const std::array<std::int32_t, 5> offsets{1, 2, 2, 5, 5};
  std::memcpy(static_cast<std::int32_t*>(pages) + kStart, offsets.data(), sizeof(offsets));
  auto* validity = static_cast<std::uint8_t*>(pages) + kValidity;
  validity[kStart / 8] = 0x80;
  validity[kStart / 8 + 1] = 0b10;

  ArrowBuilder builder;
  const Column column =
      std::get<Column>(take(builder.field("u", kStart + 4, {validity, pages, builder.bytes("-accc")})));
  const Column moved = to_device(column.slice(kStart, 3), device());
  EXPECT_EQ(moved.receipt()->bytes, 1 + 16 + 4);
  EXPECT_EQ(strings_of(moved), (Strings{"a", "?", "ccc"}));
}

TEST_P(Tables, EmptyArraysMayHaveNullBuffers) {
  GPUFERRY_SKIP_IF_SIMULATED();
  ArrowBuilder builder;
  Built& strings = builder.field("u", 0, {nullptr, nullptr, nullptr});
  Built& views = builder.field("vu", 0, {nullptr, nullptr, nullptr});
  Built& lists = builder.field("+L", 0, {nullptr, nullptr}, {&strings});
  Built& built = builder.field("+s", 0, {nullptr}, {&lists, &views});
  // No buffer is needed, so the same structures describe an array on any device.
  ArrowDeviceArray ours{};
  upload_sample(device()).export_to(&ours);
  ArrowDeviceArray array{built.array, ours.device_id, ours.device_type, nullptr, {}};
  ours.array.release(&ours.array);
  const Table table = std::get<Table>(from_arrow(&built.schema, &array));
  EXPECT_EQ(table.device(), device());

  Released<ArrowArray> result;
  to_host(to_device(table, device(), {.copy = true})).export_to(&result);
  EXPECT_EQ(*static_cast<const std::int64_t*>(result.children[0]->buffers[1]), 0);
  EXPECT_EQ(*static_cast<const std::int32_t*>(result.children[0]->children[0]->buffers[1]), 0);
}

TEST_P(Tables, TheDeviceInterfaceCarriesASlice) {
  GPUFERRY_SKIP_IF_SIMULATED();
  const Table slice = upload_sample(device()).slice(1, 2);
  ArrowDeviceArray array{};
  slice.export_to(&array);
  const std::array<ArrowDeviceType, 3> types{ARROW_DEVICE_CPU, ARROW_DEVICE_CUDA, ARROW_DEVICE_OPENCL};
  EXPECT_EQ(array.device_type, types.at(static_cast<std::size_t>(device().backend())));
  EXPECT_EQ(array.device_id, device().is_cpu() ? -1 : device().info().index);
  EXPECT_EQ(array.array.offset, 0);
  EXPECT_EQ(array.array.children[1]->offset, 1);
  EXPECT_EQ(array.array.children[1]->null_count, 1);

  array.array.children[1]->null_count = -1;
  const Table foreign = reimport(slice, array);
  EXPECT_EQ(foreign.device(), device());
  EXPECT_EQ(foreign.schema(), slice.schema());
  EXPECT_EQ(foreign.column("s").null_count(), 1);
  EXPECT_EQ(strings_of(foreign.column("s")), (Strings{"?", "ccc"}));
  EXPECT_EQ(strings_of(to_device(foreign, device(), {.copy = true}).column("s")), (Strings{"?", "ccc"}));
  EXPECT_EQ(to_host(foreign.column("n").to_tensor()).data<std::int32_t>()[1], 3);
}

TEST_P(Tables, TheSyncEventPointsToTheEvent) {
  GPUFERRY_SKIP_IF_SIMULATED();
  if (device().is_cpu()) GTEST_SKIP() << "cpu has no events";
  const Table table = upload_sample(device());
  ArrowDeviceArray array{};
  table.export_to(&array);
  const Event event = Stream(device()).record();
  void* native = event.native();
  array.sync_event = &native;
  const Table foreign = reimport(table, array);

  // Data that is known to be complete needs no event.
  foreign.export_to(&array);
  EXPECT_TRUE(array.sync_event != nullptr ? *static_cast<void**>(array.sync_event) == native : event.done());
  array.array.release(&array.array);
  EXPECT_EQ(strings_of(foreign.column("s")), (Strings{"a", "?", "ccc", "dd"}));
}

TEST_P(Tables, BadOffsetsOnTheDeviceAreRefused) {
  GPUFERRY_SKIP_IF_SIMULATED();
  ArrowBuilder builder;
  const std::array<std::int32_t, 4> offsets{0, 3, 2, 4};
  const Tensor tensor = to_device(Tensor::borrow(offsets), device());
  const GpuferryOpenCLBuffer described{GPUFERRY_OPENCL_BUFFER_TAG, tensor.native(), tensor.offset()};
  const bool is_opencl = device().backend() == Backend::OpenCL;
  Built& built = builder.field("z", 3, {nullptr, is_opencl ? &described : tensor.native(), tensor.native()});
  const DLPackDevice place = to_dlpack_device(device());  // The two interfaces number device types alike.
  ArrowDeviceArray array{built.array, place.id, place.type, nullptr, {}};
  const Column column = std::get<Column>(from_arrow(&built.schema, &array));
  EXPECT_TRUE(fails(ErrorCode::InvalidData, "column 'x': its offsets fall", [&] { to_host(column); }));
  EXPECT_EQ(to_host(column.slice(2, 1)).receipt()->bytes, 8 + 2);
}

TEST_P(Tables, TheSizesOfViewsStayOnTheHost) {
  ArrowBuilder builder;
  Built& built = builder.field(
      "vz", 1,
      {nullptr, builder.values({13, 0, 0, 2}), builder.bytes("0123456789abcdef"), builder.values<std::int64_t>({16})});
  ArrowDeviceArray array{};
  to_device(std::get<Column>(take(built)), device()).export_to(&array);
  ASSERT_EQ(array.array.n_buffers, 4);
  EXPECT_EQ(*static_cast<const std::int64_t*>(array.array.buffers[3]), 13);
  array.array.release(&array.array);
}

TEST_P(Tables, AChildOutlivesItsExportedParent) {
  GPUFERRY_SKIP_IF_SIMULATED();
  Released<ArrowSchema> schema;
  ArrowDeviceArray array{};
  {
    const Table table = upload_sample(device());
    table.schema().export_to(&schema);
    table.export_to(&array);
  }
  ArrowSchema child_schema = *schema.children[1];
  ArrowDeviceArray child{*array.array.children[1], array.device_id, array.device_type, nullptr, {}};
  schema.children[1]->release = nullptr;
  array.array.children[1]->release = nullptr;
  schema.release(&schema);
  array.array.release(&array.array);
  EXPECT_EQ(array.array.release, nullptr);

  const Column column = std::get<Column>(from_arrow(&child_schema, &child));
  EXPECT_EQ(column.schema().name(), "s");
  EXPECT_EQ(strings_of(column), (Strings{"a", "?", "ccc", "dd"}));
}

TEST(HostTables, PinnedMemoryIsHostMemory) {
  ArrowBuilder builder;
  Built& built = builder.strings({0, 2}, "hi");
  ArrowDeviceArray array{built.array, 0, ARROW_DEVICE_CUDA_HOST, nullptr, {}};
  const Column column = std::get<Column>(from_arrow(&built.schema, &array));
  EXPECT_TRUE(column.device().is_cpu());
  EXPECT_EQ(strings_of(column), Strings{"hi"});
}

TEST(HostTables, ScatteredChunksSayHowToBecomeATensor) {
  ArrowBuilder builder;
  std::vector<Built*> chunks{&builder.integers({3}), &builder.integers({1, 2})};
  ArrowArrayStream stream{};
  stream.private_data = &chunks;
  stream.get_schema = [](ArrowArrayStream* self, ArrowSchema* out) {
    *out = static_cast<std::vector<Built*>*>(self->private_data)->back()->schema;
    return 0;
  };
  stream.get_next = [](ArrowArrayStream* self, ArrowArray* out) {
    auto& left = *static_cast<std::vector<Built*>*>(self->private_data);
    *out = left.empty() ? ArrowArray{} : left.back()->array;
    if (!left.empty()) left.pop_back();
    return 0;
  };
  stream.release = [](ArrowArrayStream* self) { self->release = nullptr; };
  const Column column = std::get<Column>(from_arrow(&stream));

  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "to_host", [&] { return column.values(); }));
  ArrowArray array{};
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "combine", [&] { column.export_to(&array); }));
  EXPECT_TRUE(column.slice(0, 2).values().read_only());
  const Tensor values = to_host(column).values();
  EXPECT_FALSE(values.read_only());
  EXPECT_EQ(values.data<std::int32_t>()[2], 3);
}

TEST(HostTables, RowsAndColumnsOutOfRangeAreRefused) {
  const Table table = upload_sample(Device::cpu());
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "its 4 rows", [&] { return table.slice(3, 2); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "its 4 rows", [&] { return table.slice(1, INT64_MAX); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "no column 2", [&] { return table.column(2); }));
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "no column 'z'; it has 'n', 's'", [&] { return table.column("z"); }));
}

TEST(HostTables, TypesHaveNames) {
  ArrowBuilder builder;
  Built& codes = builder.field("C", 0, {nullptr, nullptr}, {}, "d");
  Built& words = builder.strings({0}, "");
  codes.schema.dictionary = &words.schema;
  codes.array.dictionary = &words.array;
  Built& when = builder.field("tsu:UTC", 0, {nullptr, nullptr}, {}, "t");
  Built& price = builder.field("d:9,2", 0, {nullptr, nullptr}, {}, "item");
  Built& prices = builder.field("+w:3", 0, {nullptr}, {&price}, "p");
  const Schema schema = std::get<Table>(take(builder.field("+s", 0, {nullptr}, {&codes, &when, &prices}))).schema();
  EXPECT_EQ(schema.type_name(),
            "struct<d: dictionary<uint8, string>, t: timestamp[us, tz=UTC], "
            "p: fixed_size_list<item: decimal128(9, 2)>[3]>");
  EXPECT_EQ(schema.child(0).num_children(), 0);
  EXPECT_EQ(schema.child(0).dictionary()->format(), "u");
  EXPECT_NE(schema.child(0), schema.child(1));
}

}  // namespace
}  // namespace gpuferry::test
