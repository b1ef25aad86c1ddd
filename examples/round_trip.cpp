#include <gpuferry/gpuferry.hpp>
#include <iostream>
#include <numeric>
#include <vector>

int main() try {
  std::vector<float> values(1 << 22);
  std::iota(values.begin(), values.end(), 0.0F);

  const gpuferry::Device device;  // The best one here; or name it: Device("cuda:1").
  const gpuferry::Tensor tensor = gpuferry::to_device(gpuferry::Tensor::borrow(values), device);
  std::cout << tensor.receipt()->summary() << '\n';

  // Here a CUDA kernel would take tensor.data<float>(), and an OpenCL kernel tensor.native().

  std::vector<float> back(values.size());
  gpuferry::to_host(tensor, gpuferry::Tensor::borrow(back));
  return back == values ? 0 : 1;
} catch (const gpuferry::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
