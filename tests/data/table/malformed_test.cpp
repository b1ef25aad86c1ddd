#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <utility>

#include "data/table/arrow_builder.hpp"
#include "support/device_test.hpp"

namespace gpuferry::test {
namespace {

GPUFERRY_DEVICE_SUITE(MalformedTable);

/// A column that is wrong in one way, and the words that must say so.
struct Fault {
  const char* words;
  Built& (*build)(ArrowBuilder&);
};

Built& with(Built& built, const std::function<void(Built&)>& change) {
  change(built);
  return built;
}

Built& list(ArrowBuilder& b, std::initializer_list<std::int32_t> offsets) {
  return b.field("+l", std::ssize(offsets) - 1, {nullptr, b.values(offsets)}, {&b.integers({1, 2, 3})});
}

Built& view(ArrowBuilder& b, std::int32_t length, std::int32_t buffer, std::int32_t offset, std::int64_t size = 16) {
  return b.field("vu", 1,
                 {nullptr, b.values({length, 0, buffer, offset}), b.bytes("0123456789abcdef"), b.values({size})});
}

Built& list_view(ArrowBuilder& b, std::int64_t offset, std::int64_t size) {
  return b.field("+vL", 1, {nullptr, b.values({offset}), b.values({size})}, {&b.integers({1, 2, 3})});
}

Built& dense(ArrowBuilder& b, std::int8_t type_id, std::int32_t offset) {
  return b.field("+ud:5", 1, {b.values({type_id}), b.values({offset})}, {&b.integers({1, 2})});
}

Built& runs(ArrowBuilder& b, std::initializer_list<std::int32_t> ends) {
  return b.field("+r", 9, {}, {&b.integers(ends), &b.integers({1, 2, 3})});
}

using B = ArrowBuilder&;

// clang-format off
constexpr auto kStructural = std::to_array<Fault>({
  {"format is null", [](B b) -> Built& { return b.field(nullptr, 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("ii", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("w:-1", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("w:99999999999", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("d:5,2,48", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("d:5,", 1, {}); }},
  {"not an Arrow format", [](B b) -> Built& { return b.field("tsx:", 1, {}); }},
  {"must be distinct", [](B b) -> Built& { return b.field("+us:1,1", 1, {}); }},
  {"must be distinct", [](B b) -> Built& { return b.field("+us:128", 1, {}); }},
  {"needs 1 children, not 0", [](B b) -> Built& { return b.field("+l", 1, {}); }},
  {"struct of two", [](B b) -> Built& { return b.field("+m", 1, {}, {&b.integers({1})}); }},
  {"run ends must be", [](B b) -> Built& { return b.field("+r", 1, {}, {&b.strings({0}, ""), &b.integers({1})}); }},
  {"must be integers", [](B b) -> Built& { return with(b.strings({0}, ""), [&](Built& x) { x.schema.dictionary = &b.integers({1}).schema; }); }},
  {"metadata", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.schema.metadata = "\1\0\0\0\xff\xff\xff\xff"; }); }},
  {"contains itself", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.child_schemas[0] = &x.schema; }); }},
  {"contains itself", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.schema.dictionary = &x.schema; }); }},
  {"child 0 is null", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.child_schemas[0] = nullptr; }); }},
  {"children is null", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.schema.children = nullptr; }); }},
  {"already released", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.child_schemas[0]->release = nullptr; }); }},
  {"already released", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.release = nullptr; }); }},
  {"field 'x': its array is null", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.child_arrays[0] = nullptr; }); }},
  {"needs 2 buffers, not 1", [](B b) -> Built& { return b.field("i", 1, {nullptr}); }},
  {"buffers is null", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.buffers = nullptr; }); }},
  {"needs 1 children, not 0", [](B b) -> Built& { return with(list(b, {0, 1}), [](Built& x) { x.array.n_children = 0; }); }},
  {"dictionary is missing", [](B b) -> Built& { return with(b.integers({0}), [&](Built& x) { x.schema.dictionary = &b.integers({1}).schema; }); }},
  {"its type has none", [](B b) -> Built& { return with(b.integers({0}), [](Built& x) { x.array.dictionary = &x.array; }); }},
  {"negative", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.offset = -1; }); }},
  {"negative", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.length = -1; }); }},
  {"overflow", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.offset = INT64_MAX; }); }},
  {"overflow", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.length = INT64_MAX / 4; }); }},
  {"2 nulls in 1 rows", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.null_count = 2; }); }},
  {"no validity buffer", [](B b) -> Built& { return with(b.integers({1}), [](Built& x) { x.array.null_count = 1; }); }},
  {"buffer 1 is null", [](B b) -> Built& { return b.field("i", 1, {nullptr, nullptr}); }},
  {"parent needs 2", [](B b) -> Built& { return b.field("+s", 2, {nullptr}, {&b.integers({1})}); }},
  {"parent needs 3", [](B b) -> Built& { return b.field("+w:3", 1, {nullptr}, {&b.integers({1, 2})}); }},
  {"4 runs but 3 values", [](B b) -> Built& { return runs(b, {1, 2, 3, 9}); }},
  {"has -1 bytes", [](B b) -> Built& { return view(b, 13, 0, 0, -1); }},
});

constexpr auto kInTheData = std::to_array<Fault>({
  {"fall from 3 to 2", [](B b) -> Built& { return b.strings({0, 3, 2, 4}, "abcd"); }},
  {"fall from 2147483647 to -2147483648", [](B b) -> Built& { return b.strings({0, INT32_MAX, INT32_MIN, -1, 4}, "abcd"); }},
  {"fall from 4 to 1", [](B b) -> Built& { return b.strings({4, 1}, "abcd"); }},
  {"negative offset", [](B b) -> Built& { return b.strings({-1, 1}, "abcd"); }},
  {"data buffer is null", [](B b) -> Built& { return b.field("u", 1, {nullptr, b.values({0, 2}), nullptr}); }},
  {"past the end of its child", [](B b) -> Built& { return list(b, {0, 4}); }},
  {"length -1", [](B b) -> Built& { return view(b, -1, 0, 0); }},
  {"data buffer 1 of 1", [](B b) -> Built& { return view(b, 13, 1, 0); }},
  {"data buffer -1 of 1", [](B b) -> Built& { return view(b, 13, -1, 0); }},
  {"outside data buffer 0", [](B b) -> Built& { return view(b, 13, 0, 4); }},
  {"outside data buffer 0", [](B b) -> Built& { return view(b, 13, 0, -1); }},
  {"outside its child", [](B b) -> Built& { return list_view(b, 2, 2); }},
  {"outside its child", [](B b) -> Built& { return list_view(b, 1, -1); }},
  {"outside its child", [](B b) -> Built& { return list_view(b, INT64_MAX, INT64_MAX); }},
  {"type id 4", [](B b) -> Built& { return dense(b, 4, 0); }},
  {"union offset 2", [](B b) -> Built& { return dense(b, 5, 2); }},
  {"type id -3", [](B b) -> Built& { return b.field("+us:5", 1, {b.values<std::int8_t>({-3})}, {&b.integers({1})}); }},
  {"do not rise: 4 follows 4", [](B b) -> Built& { return runs(b, {4, 4, 9}); }},
  {"first run has no rows", [](B b) -> Built& { return runs(b, {0, 4, 9}); }},
  {"as far as its last row", [](B b) -> Built& { return runs(b, {2, 4, 8}); }},
});
// clang-format on

void expect_refusal(const Fault& fault, const std::function<void(Built&)>& use) {
  SCOPED_TRACE(fault.words);
  for (const char* words : {fault.words, "column 'bad'"}) {
    ArrowBuilder builder;
    Built& column = fault.build(builder);
    Built& table = builder.table_of(column, std::max<std::int64_t>(column.array.length, 0));
    EXPECT_TRUE(fails(ErrorCode::InvalidData, words, [&] { use(table); }));
    EXPECT_EQ(table.schema_releases, 1);
    EXPECT_EQ(table.array_releases, 1);
    EXPECT_EQ(column.schema_releases + column.array_releases, 0);
  }
}

TEST(MalformedArrow, BrokenStructuresAreRefusedAndReleased) {
  for (const Fault& fault : kStructural) expect_refusal(fault, take);
}

TEST_P(MalformedTable, BrokenDataFailsTheTransfer) {
  const std::size_t in_use = device().memory_stats().in_use;
  for (const Fault& fault : kInTheData) {
    expect_refusal(fault, [](Built& table) { to_device(std::get<Table>(take(table)), device()); });
  }
  EXPECT_EQ(device().memory_stats().in_use, in_use);
}

TEST_P(MalformedTable, ASliceCannotReachPastTheLastOffset) {
  ArrowBuilder builder;
  const Column column = std::get<Column>(take(builder.strings({0, 1 << 30, 4}, "abcd")));
  EXPECT_TRUE(fails(ErrorCode::InvalidData, "past the end", [&] { to_device(column.slice(0, 1), device()); }));
}

TEST_P(MalformedTable, ALengthThatFitsNowhereIsOutOfMemory) {
  ArrowBuilder builder;
  const Column column = std::get<Column>(take(builder.field("c", INT64_MAX - 1, {nullptr, builder.bytes("a")})));
  EXPECT_TRUE(fails(ErrorCode::OutOfMemory, "column 'x'", [&] { to_device(column, device()); }));
}

TEST_P(MalformedTable, NestingHasALimit) {
  ArrowBuilder builder;
  const auto nested = [&](int depth) {
    Built* built = &builder.integers({7});
    for (int level = 0; level < depth; ++level)
      built = &builder.field("+l", 1, {nullptr, builder.values({0, 1})}, {built});
    return std::get<Column>(take(*built));
  };
  EXPECT_EQ(to_host(to_device(nested(256), device())).receipt()->bytes, 256 * 8 + 4);
  EXPECT_TRUE(fails(ErrorCode::InvalidData, "more than 256 deep", [&] { nested(257); }));
}

TEST(MalformedArrow, AMissingOrReleasedRootStillReleasesTheOther) {
  ArrowBuilder builder;
  Built& first = builder.integers({1});
  first.schema.release = nullptr;
  EXPECT_TRUE(fails(ErrorCode::InvalidData, "already released", [&] { take(first); }));
  EXPECT_EQ(first.array_releases, 1);
  Built& second = builder.integers({1});
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "null",
                    [&] { from_arrow(&second.schema, static_cast<ArrowArray*>(nullptr)); }));
  EXPECT_EQ(second.schema_releases, 1);
}

TEST(MalformedArrow, AnUnknownDeviceIsRefused) {
  ArrowBuilder builder;
  Built& built = builder.integers({1});
  ArrowDeviceArray array{built.array, 0, ARROW_DEVICE_METAL, nullptr, {}};
  EXPECT_TRUE(fails(ErrorCode::Unsupported, "device type 8", [&] { from_arrow(&built.schema, &array); }));
  EXPECT_EQ(built.array_releases, 1);
}

TEST(MalformedArrow, AFailingStreamGivesItsMessageAndIsReleased) {
  struct Producer {
    Built* batch;
    int releases = 0;
  };
  ArrowBuilder builder;
  Producer producer{&builder.integers({1})};
  ArrowArrayStream stream{
      .get_schema =
          [](ArrowArrayStream* self, ArrowSchema* out) {
            *out = static_cast<Producer*>(self->private_data)->batch->schema;
            return 0;
          },
      .get_next =
          [](ArrowArrayStream* self, ArrowArray* out) {
            *out = std::exchange(static_cast<Producer*>(self->private_data)->batch->array, {});
            return out->release != nullptr ? 0 : EIO;
          },
      .get_last_error = [](ArrowArrayStream*) { return "the tape ran out"; },
      .release =
          [](ArrowArrayStream* self) {
            ++static_cast<Producer*>(self->private_data)->releases;
            self->release = nullptr;
          },
      .private_data = &producer,
  };
  EXPECT_TRUE(fails(ErrorCode::Io, "the tape ran out", [&] { from_arrow(&stream); }));
  EXPECT_EQ(stream.release, nullptr);
  EXPECT_EQ(producer.releases, 1);
  EXPECT_EQ(producer.batch->schema_releases, 1);
  EXPECT_EQ(producer.batch->array_releases, 1);
}

}  // namespace
}  // namespace gpuferry::test
