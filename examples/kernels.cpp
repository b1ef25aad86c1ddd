// Compiles two kernels at run time. One scales an array, and the other selects an unknown number of its elements.

#include <algorithm>
#include <gpuferry/gpuferry.hpp>
#include <iostream>
#include <numeric>

namespace {

constexpr const char* kSource = R"(
#include <gpuferry/kernel/appender.h>

GF_KERNEL void scale(GF_ARRAY(float, x), gf_u64 size, float factor) {
  const gf_u64 i = gf_thread_id();
  if (i < size) x[i] *= factor;
}

typedef struct { gf_u32 index; float value; } Hit;

GF_KERNEL void at_least(GF_ARRAY(const float, x), gf_u64 size, float least, GF_HANDLE(gf_appender, hits)) {
  const gf_u64 i = gf_thread_id();
  if (i >= size || x[i] < least) return;
  const Hit hit = {(gf_u32)i, x[i]};
  gf_push(hits, &hit);
})";

struct Hit {
  std::uint32_t index;
  float value;
};

bool run(const gpuferry::Device& device) {
  using gpuferry::field;
  std::vector<float> values(1000);
  std::iota(values.begin(), values.end(), 0.0F);

  const gpuferry::Kernel scale(device, kSource, "scale");
  const gpuferry::Tensor x = gpuferry::to_device(gpuferry::Tensor::borrow(values), device);
  scale.launch(x.size(), x, x.size(), 2.5);
  scale.launch({.grid = 4, .block = 250, .stream = gpuferry::default_stream(device)}, x, x.size(), 2);

  const gpuferry::Kernel select(device, kSource, "at_least");
  const gpuferry::Appender<Hit> hits(device, 100, {field("index", &Hit::index), field("value", &Hit::value)});
  select.launch(x.size(), x, x.size(), 4500.0, hits);
  const std::vector<Hit> found = hits.records();
  const gpuferry::Table table = hits.table();

  std::cout << table.num_rows() << " of " << values.size() << " values selected on " << device.name() << "\n";
  return found.size() == 100 &&
         std::ranges::all_of(found, [&](Hit hit) { return hit.index >= 900 && hit.value == 5 * values.at(hit.index); });
}

}  // namespace

int main() try {
  const gpuferry::Device device;
  if (!device.is_cpu()) return run(device) ? 0 : 1;
  std::cout << "skipped: this needs a CUDA or OpenCL device\n";
  return 77;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
