// A kernel finds most keys in a small table on the device, and asks the host for the rest.

#include <cstdint>
#include <gpuferry/gpuferry.hpp>
#include <iostream>
#include <unordered_map>
#include <vector>

constexpr const char* kSource = R"(
#include <gpuferry/kernel/call.h>

GF_KERNEL void look_up(GF_ARRAY(const gf_i64, keys), GF_ARRAY(float, prices), gf_u64 size,
                       GF_ARRAY(const float, common), gf_i64 common_size, GF_HANDLE(gf_caller, price_of)) {
  const gf_u64 i = gf_thread_id();
  if (i >= size) return;
  const gf_i64 key = keys[i];
  float price;
  if (key < common_size) {
    price = common[key];
  } else if (gf_call(price_of, &key, &price) != GF_OK) {
    return;
  }
  prices[i] = price;
})";

int main() try {
  const gpuferry::Device gpu;
  std::unordered_map<std::int64_t, float> catalogue;
  std::vector<std::int64_t> keys(gpu.info().is_gpu ? 1'000'000 : 10'000);
  for (std::int64_t i = 0; i < std::ssize(keys); ++i) {
    keys[i] = i % 50 == 49 ? i * 1'000'003 : i % 1000;
    catalogue[keys[i]] = static_cast<float>(keys[i] % 997) / 4;
  }
  std::vector<float> common(1000);
  for (std::int64_t key = 0; key < std::ssize(common); ++key) common[key] = catalogue[key];
  const auto upload = [&](const auto& values) { return gpuferry::to_device(gpuferry::Tensor::borrow(values), gpu); };
  const gpuferry::Tensor prices = gpuferry::empty({std::ssize(keys)}, gpuferry::dtype_of<float>, gpu);

  std::size_t calls = 0;
  const gpuferry::Kernel look_up(gpu, kSource, "look_up");
  const gpuferry::HostFunction<float(std::int64_t)> price_of(gpu, [&](std::int64_t key) {
    ++calls;
    return catalogue.at(key);
  });
  look_up.launch(prices.size(), upload(keys), prices, keys.size(), upload(common), common.size(), price_of);
  gpuferry::finish(gpuferry::default_stream(gpu), price_of);  // Rethrows what the lambda threw.

  std::vector<float> found(keys.size());
  gpuferry::to_host(prices, gpuferry::Tensor::borrow(found));
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < keys.size(); ++i) wrong += found[i] == catalogue.at(keys[i]) ? 0 : 1;
  std::cout << keys.size() << " keys, " << calls << " from the host, " << wrong << " wrong\n";
  return wrong == 0 && calls == keys.size() / 50 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
