#include "support/kernel_test.hpp"

#include <numeric>
#include <thread>

namespace gpuferry::test {
namespace {

GPUFERRY_KERNEL_SUITE(Kernels);

constexpr auto kBad = ErrorCode::InvalidArgument;

constexpr const char* kScale = R"(#include <gpuferry/kernel/portable.h>
// GF_KERNEL void comment(GF_ARRAY(int, no)) {
GF_KERNEL void scale(GF_ARRAY(const float, in), GF_ARRAY(float,
                     out), gf_u32 size, float factor) {
  const gf_u64 i = gf_thread_id();
  if (i < size) out[i] = in[i] * factor;
})";

std::vector<float> ramp(std::size_t size, float first = 0, float step = 1) {
  std::vector<float> values(size);
  for (std::size_t i = 0; i < size; ++i) values[i] = first + (step * static_cast<float>(i));
  return values;
}

Tensor upload(const std::vector<float>& values, const Device& device) {
  return to_device(Tensor::borrow(values), device);
}

Tensor view(const Tensor& whole, std::int64_t size, AdoptOptions options) {
  options.offset += whole.offset();
  options.owner = std::make_shared<Tensor>(whole);
  return Tensor::adopt(whole.device(), whole.native(), whole.dtype(), {size}, options);
}

TEST_P(Kernels, RunsBeforeALaterDownloadWithOrWithoutAStream) {
  const Kernel scale(device(), kScale, "scale");
  const Tensor out = empty({1000}, dtype_of<float>, device());
  scale.launch(1000, upload(ramp(1000), device()), out, 1000, 2.0);
  EXPECT_EQ(values_of<float>(out), ramp(1000, 0, 2));
  scale.launch({.threads = 1000, .stream = Stream(device())}, out, out, 1000U, 3);
  EXPECT_EQ(values_of<float>(out), ramp(1000, 0, 6));
  scale.launch(0, out, out, 1000, 0);
  EXPECT_EQ(values_of<float>(out), ramp(1000, 0, 6));
}

TEST_P(Kernels, SeesATensorThatStartsInsideItsBuffer) {
  const Tensor out = empty({5}, dtype_of<float>, device());
  Kernel(device(), kScale, "scale").launch(5, view(upload(ramp(9), device()), 5, {.offset = 12}), out, 5, 1.0F);
  EXPECT_EQ(values_of<float>(out), ramp(5, 3));
}

TEST_P(Kernels, MayHaveNoParametersOrStandBesideOneThatHasNone) {
  const std::string source = std::string(kScale) + "\nGF_KERNEL void idle() {}\nGF_KERNEL void still(void) {}";
  const Stream stream(device());
  Kernel(device(), source, "idle").launch({.threads = 1, .stream = stream});
  stream.synchronize();
  const Tensor out = empty({5}, dtype_of<float>, device());
  Kernel(device(), source, "scale").launch(5, upload(ramp(5), device()), out, 5, 2);
  EXPECT_EQ(values_of<float>(out), ramp(5, 0, 2));
}

TEST_P(Kernels, LaunchesFromManyThreads) {
  const Kernel scale(device(), kScale, "scale");
  const Tensor in = upload(ramp(1000), device());
  std::vector<std::jthread> threads;
  for (int factor = 1; factor <= 4; ++factor) {
    threads.emplace_back([&, factor] {
      const Tensor out = empty({1000}, dtype_of<float>, device());
      for (int round = 0; round < 20; ++round) scale.launch(1000, in, out, 1000, factor);
      EXPECT_EQ(values_of<float>(out), ramp(1000, 0, static_cast<float>(factor)));
    });
  }
}

TEST_P(Kernels, NamesTheArgumentThatIsWrong) {
  const Kernel scale(device(), kScale, "scale");
  const std::vector<float> host = ramp(8);
  const Tensor t = upload(host, device());
  const auto refuses = [&](const char* words, const auto&... arguments) {
    EXPECT_TRUE(fails(kBad, words, [&] { scale.launch(8, arguments...); })) << words;
  };
  refuses("takes 4 arguments (in, out, size, factor), not 2", t, t);
  refuses("argument 1 (in): it is on cpu", Tensor::borrow(host), t, 8, 2);
  refuses("argument 1 (in): it is not contiguous", view(t, 4, {.strides = {8}}), t, 4, 2);
  refuses("argument 1 (in): it holds float64", empty({8}, dtype_of<double>, device()), t, 8, 2);
  refuses("argument 1 (in): it is not aligned", view(t, 4, {.offset = 2}), t, 4, 2);
  refuses("argument 2 (out): it is read-only", t, view(t, 8, {.read_only = true}), 8, 2);
  refuses("argument 2 (out): it is an integer", t, 0, 8, 2);
  refuses("argument 3 (size): -1 does not fit uint32", t, t, -1, 2);
  refuses("argument 3 (size): 4294967296 does not fit", t, t, std::int64_t{1} << 32, 2);
  refuses("argument 3 (size): it is a floating-point number", t, t, 8.0, 2);
  refuses("argument 3 (size): it is a tensor", t, t, t, 2);
  refuses("argument 4 (factor): 1e+300 does not fit", t, t, 8, 1e300);
  refuses("argument 4 (factor): it is a handle", t, t, 8, KernelHandle{device()});
  const auto refuses_launch = [&](const char* words, const Launch& how) {
    EXPECT_TRUE(fails(kBad, words, [&] { scale.launch(how, t, t, 8, 2); })) << words;
  };
  refuses_launch("either a number of threads or a grid", {});
  refuses_launch("threads is -1", {.threads = -1});
  refuses_launch("a grid needs a block", {.grid = 1});
  refuses_launch("the block is 0", {.threads = 8, .block = 0});
  refuses_launch("this kernel allows", {.grid = 1, .block = {{scale.max_block_size(), 2}}});
  refuses_launch("the grid is", {.threads = std::numeric_limits<std::int64_t>::max()});
  refuses_launch("shared_bytes is", {.threads = 8, .shared_bytes = std::size_t{1} << 40});
  refuses_launch("the stream is of cpu", {.threads = 8, .stream = Stream(Device::cpu())});
  EXPECT_EQ(values_of<float>(t), host);
}

TEST_P(Kernels, TakesStructsTypedefsHandlesAndAGrid) {
  const Kernel mix(device(), R"(#include "gpuferry/kernel/portable.h"
typedef REAL real;
typedef struct { int a; gf_i64 b; } Pair;
typedef struct gf_box { gf_handle handle; } gf_box;
GF_KERNEL void mix(GF_HANDLE(gf_box, box), Pair pair, real r, gf_i8 small, GF_ARRAY(int, none)) {
  GF_LOCAL int last;
  GF_GLOBAL gf_i64* out = (GF_GLOBAL gf_i64*)box.handle.device;
  if (gf_local_id() == gf_block_size() - 1) last = gf_local_id();
  gf_barrier();
  if (gf_thread_id() != 0) return;
  out[0] = pair.a + pair.b;
  out[1] = (gf_i64)(r * 2) + small;
  out[2] = box.handle.constants[3] + (none == 0);
  out[3] = last * 100 + gf_block_count();
})",
                   "mix", {.flags = {"-DREAL=const float"}});
  struct Pair {
    int a;
    std::int64_t b;
  };
  const Tensor out = empty({4}, dtype_of<std::int64_t>, device());
  KernelHandle box{.device = device(), .type = "gf_box", .device_memory = out.native(), .constants = {0, 0, 0, 40}};
  box.before_launch = [&](const Stream& stream) { out.record_stream(stream); };
  mix.launch({.grid = 3, .block = 8}, box, Pair{1, 2}, 2.5, -128, nullptr);
  EXPECT_EQ(values_of<std::int64_t>(out), (std::vector<std::int64_t>{3, -123, 41, 703}));

  EXPECT_TRUE(fails(kBad, "(pair): it has 3 bytes", [&] { mix.launch(1, box, std::array<char, 3>{}, 1, 1, nullptr); }));
  EXPECT_TRUE(fails(kBad, "(small): 128 does not fit", [&] { mix.launch(1, box, Pair{}, 1, 128, nullptr); }));
  box.type = "gf_other";
  EXPECT_TRUE(fails(kBad, "(box): it is a gf_other", [&] { mix.launch(1, box, Pair{}, 1, 1, nullptr); }));
}

TEST_P(Kernels, RunsTheBackEndsOwnLanguageWithSharedMemoryAndTwoAxes) {
  const char* const cuda = R"(template <class T> __global__ void flip(T* x) {
    extern __shared__ T tile[];
    tile[threadIdx.y * 2 + threadIdx.x] = x[threadIdx.y * 2 + threadIdx.x];
    __syncthreads();
    x[threadIdx.y * 2 + threadIdx.x] = tile[threadIdx.x * 2 + threadIdx.y];
  })";
  const char* const opencl = R"(kernel void flip(global float* x, local float* tile) {
    tile[get_local_id(1) * 2 + get_local_id(0)] = x[get_local_id(1) * 2 + get_local_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_local_id(1) * 2 + get_local_id(0)] = tile[get_local_id(0) * 2 + get_local_id(1)];
  })";
  const bool is_cuda = device().backend() == Backend::Cuda;
  const Kernel flip(device(), is_cuda ? cuda : opencl, is_cuda ? "flip<float>" : "flip");
  const Tensor x = upload(ramp(4), device());
  // More than the 48 KiB that CUDA gives unasked.
  const Launch how{.grid = 1, .block = {{2, 2}}, .shared_bytes = is_cuda ? 50000U : 16U};
  flip.launch(how, x);
  EXPECT_EQ(values_of<float>(x), (std::vector<float>{0, 2, 1, 3}));
  if (!is_cuda) {
    EXPECT_TRUE(fails(kBad, "GF_ARRAY(float, x)", [&] { flip.launch(how, view(x, 2, {.offset = 4})); }));
  }
}

TEST_P(Kernels, ShowsTheUsersOwnLineOfACompileError) {
  const auto compile = [&] {
    return Kernel(device(), R"(#include <gpuferry/kernel/portable.h>
#if 0
#include <gpuferry/kernel/portable.h>
#endif
GF_KERNEL void broken(GF_ARRAY(int, x)) {
  x[0] = misspelled + 1;
})",
                  "broken", {.file_name = "mine.c"});
  };
  EXPECT_TRUE(fails(kBad, device().backend() == Backend::Cuda ? "mine.c(6)" : "mine.c:6:", compile));
  EXPECT_TRUE(fails(kBad, "x[0] = misspelled + 1;", compile));
  EXPECT_TRUE(fails(kBad, "no kernel named", [&] { return Kernel(device(), kScale, "scales"); }));
}

TEST(KernelsOnCpu, AreRefused) {
  EXPECT_TRUE(
      fails(ErrorCode::Unsupported, "cpu runs no kernels", [] { return Kernel(Device::cpu(), kScale, "scale"); }));
}

}  // namespace
}  // namespace gpuferry::test
