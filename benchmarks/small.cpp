// Each size beside cudaMemcpy, and a wide table beside a copy for each column.

#include <algorithm>
#include <array>

#include "harness.hpp"

namespace bench {
namespace {

using gpuferry::Device;
using gpuferry::Tensor;
using gpuferry::to_device;
using gpuferry::to_host;

void race_sizes(const Device& gpu, const std::vector<std::size_t>& list) {
  HostBytes source(kGiB);
  HostBytes target(kGiB);
  const CudaMemory ready = cuda_device_memory(kGiB);
  for (const std::size_t size : list) {
    const auto repeats = static_cast<int>(std::clamp<std::size_t>(512 * kMiB / size, 5, 401));
    const auto up = race(repeats, {[&] { to_device(Tensor::borrow(source.next(size)), gpu, kPlain); },
                                   [&] { cuda_copy(ready.get(), source.next(size).data(), size); }});
    report({"up", size, up[0], "cudaMemcpy", up[1]});

    const auto bytes = source.next(size);
    const Tensor uploaded = to_device(Tensor::borrow(bytes), gpu, kPlain);
    const auto down = race(repeats, {[&] { to_host(uploaded, kPlain); },
                                     [&] { to_host(uploaded, Tensor::borrow(target.next(size)), kPlain); },
                                     [&] { cuda_copy(target.next(size).data(), ready.get(), size); }});
    report({"down to a new array", size, down[0], "cudaMemcpy", down[2]});
    report({"down into out", size, down[1], "cudaMemcpy", down[2]});

    verify(uploaded, bytes);
    verify(to_host(uploaded, kPlain), bytes);
    verify(to_host(uploaded, Tensor::borrow(target.next(size)), kPlain), bytes);
  }
}

/// A record batch of int64 columns as a producer would export it, ready to be imported again and again.
class WideBatch {
 public:
  static constexpr std::size_t kColumns = 2000;
  static constexpr std::size_t kColumnBytes = 1000 * sizeof(std::int64_t);

  explicit WideBatch(HostBytes& source) {
    for (std::size_t index = 0; index < kColumns; ++index) {
      Entry& column = entries_[index];
      column.name = "column_" + std::to_string(index);
      // Apart, as separate allocations are.
      column.buffers[1] = source.next(kColumnBytes + 192).data();
      column.schema = schema("l", column.name.c_str());
      column.array = array(column.buffers);
      schemas_.push_back(&column.schema);
      arrays_.push_back(&column.array);
    }
  }

  gpuferry::Table import() {
    ArrowSchema root_schema = schema("+s", "");
    ArrowArray root = array(no_validity_);
    root_schema.n_children = root.n_children = kColumns;
    root_schema.children = schemas_.data();
    root.children = arrays_.data();
    return std::get<gpuferry::Table>(gpuferry::from_arrow(&root_schema, &root));
  }

  [[nodiscard]] std::span<const std::byte> column(std::size_t index) const {
    return {static_cast<const std::byte*>(entries_[index].buffers[1]), kColumnBytes};
  }

 private:
  struct Entry {
    std::string name;
    std::array<const void*, 2> buffers{};
    ArrowSchema schema{};
    ArrowArray array{};
  };

  static ArrowSchema schema(const char* format, const char* name) {
    ArrowSchema node{};
    node.format = format;
    node.name = name;
    node.release = [](ArrowSchema* released) { released->release = nullptr; };
    return node;
  }

  static ArrowArray array(std::span<const void*> buffers) {
    ArrowArray node{};
    node.length = kColumnBytes / sizeof(std::int64_t);
    node.n_buffers = std::ssize(buffers);
    node.buffers = buffers.data();
    node.release = [](ArrowArray* released) { released->release = nullptr; };
    return node;
  }

  std::vector<Entry> entries_{kColumns};
  std::vector<ArrowSchema*> schemas_;
  std::vector<ArrowArray*> arrays_;
  std::array<const void*, 1> no_validity_{};
};

}  // namespace

void sizes(const Device& gpu) {
  std::vector<std::size_t> list{8, 64, 512};
  for (std::size_t size = 4 * kKiB; size <= kGiB; size *= 2) list.push_back(size);
  race_sizes(gpu, list);
}

void few_sizes(const Device& gpu) { race_sizes(gpu, {4 * kMiB, 64 * kMiB, kGiB}); }

void columns(const Device& gpu) {
  constexpr std::size_t kColumns = WideBatch::kColumns;
  constexpr std::size_t kBytes = WideBatch::kColumnBytes;
  HostBytes source(kGiB);
  std::vector<WideBatch> batches;
  batches.reserve(61);
  while (batches.size() < batches.capacity()) batches.emplace_back(source);
  std::size_t turn = 0;
  const auto next = [&]() -> WideBatch& { return batches[turn++ % batches.size()]; };

  const CudaMemory ready = cuda_device_memory(kColumns * kBytes);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const auto each_column = [&] {
    const WideBatch& batch = next();
    for (std::size_t index = 0; index < kColumns; ++index) {
      check(cudaMemcpyAsync(static_cast<std::byte*>(ready.get()) + index * kBytes, batch.column(index).data(), kBytes,
                            cudaMemcpyHostToDevice, stream));
    }
    check(cudaStreamSynchronize(stream));
  };
  const auto times = race(101, {[&] { to_device(next().import(), gpu, kPlain); }, each_column});
  check(cudaStreamDestroy(stream));

  const gpuferry::Table table = to_device(batches[0].import(), gpu, kPlain);
  for (std::size_t index = 0; index < kColumns; ++index) verify(table.column(index).values(), batches[0].column(index));
  report({"2,000 columns x 1,000 int64", kColumns * kBytes, times[0], "cudaMemcpyAsync a column", times[1]});
}

}  // namespace bench
