#include <map>
#include <mutex>

#include "backend/cuda/driver.hpp"
#include "backend/cuda/nvrtc.hpp"
#include "backend/shared_library.hpp"

namespace gpuferry::detail {
namespace cuda {
namespace {

/// Entry points that transfers do without.
struct KernelDriver {
  decltype(&::cuCtxGetId) context_id = nullptr;
  decltype(&::cuFuncSetAttribute) set_attribute = nullptr;
};

const KernelDriver& kernel_driver() {
  static const KernelDriver api = [] {
    const SharedLibrary library("libcuda.so.1", "the NVIDIA driver");
    KernelDriver loaded;
    library.require(loaded.context_id, "cuCtxGetId");
    library.require(loaded.set_attribute, "cuFuncSetAttribute");
    return loaded;
  }();
  return api;
}

/// Unloading waits for every running kernel, even one that waits for this thread. So a module stays as long as its
/// context, and is shared by the kernels that have the same code.
CUmodule module_for(CUcontext context, const std::string& image) {
  static std::mutex mutex;
  static auto& modules = *new std::map<std::pair<unsigned long long, std::string>, CUmodule>;
  std::pair<unsigned long long, std::string> key{0, image};
  check(kernel_driver().context_id(context, &key.first), "looking up the context");
  {
    const std::scoped_lock lock(mutex);
    if (const auto found = modules.find(key); found != modules.end()) return found->second;
  }
  CUmodule module = nullptr;
  check(driver().module_load(&module, image.c_str()), "loading the kernel");
  const std::scoped_lock lock(mutex);
  return modules.emplace(std::move(key), module).first->second;
}

class CudaKernel final : public DriverKernel {
 public:
  CudaKernel(CUcontext context, CUdevice device, const Compiled& compiled)
      : api_(driver()), context_(context), parameters_(compiled.parameters) {
    const Scope scope(api_, context_);
    // This loads the function, which otherwise its first launch would do, waiting for running kernels.
    check(api_.module_function(&function_, module_for(context, compiled.image), compiled.symbol.c_str()),
          "loading the kernel");
    const auto of_device = [&](CUdevice_attribute which) { return static_cast<std::size_t>(attribute(device, which)); };
    limits_.threads = of_function(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    limits_.block = {of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                     of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
    limits_.grid = {of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                    of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};
    limits_.shared_bytes = of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
                           of_function(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
    plain_shared_bytes_ = of_function(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  }

  [[nodiscard]] KernelLimits limits() const override { return limits_; }

  void launch(NativeStream stream, const Geometry& geometry, std::span<DriverArgument> arguments) override {
    std::array<void*, 128> few;  // So that a usual launch allocates nothing.
    std::vector<void*> many(arguments.size() > few.size() ? arguments.size() : 0);
    void** const values = many.empty() ? few.data() : many.data();
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      DriverArgument& argument = arguments[i];
      if (parameters_[i].kind == Parameter::Kind::Array) argument.memory = {argument.memory.pointer(), 0};
      values[i] = parameters_[i].kind == Parameter::Kind::Array ? static_cast<void*>(&argument.memory.base)
                                                                : argument.bytes.data();
    }
    const Scope scope(api_, context_);
    if (geometry.shared_bytes > plain_shared_bytes_) {
      check(kernel_driver().set_attribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          static_cast<int>(limits_.shared_bytes)),
            "asking for more shared memory");
    }
    const auto narrow = [](std::size_t size) { return static_cast<unsigned>(size); };
    const auto& [grid, block, shared_bytes] = geometry;
    check(api_.launch(function_, narrow(grid[0]), narrow(grid[1]), narrow(grid[2]), narrow(block[0]), narrow(block[1]),
                      narrow(block[2]), narrow(shared_bytes), static_cast<CUstream>(stream), values, nullptr),
          "the launch");
  }

 private:
  [[nodiscard]] std::size_t of_function(CUfunction_attribute which) const {
    int value = 0;
    check(api_.function_attribute(&value, which, function_), "loading the kernel");
    return value;
  }

  const Driver& api_;
  CUcontext context_;
  CUfunction function_ = nullptr;
  std::vector<Parameter> parameters_;
  KernelLimits limits_;
  std::size_t plain_shared_bytes_ = 0;  ///< What a launch may have without asking.
};

class CudaCompiler final : public Compiler {
 public:
  explicit CudaCompiler(CUcontext context) : context_(context) {
    const Scope scope(driver(), context_);
    check(driver().context_device(&device_), "looking up the context");
    check(driver().driver_version(&version_), "looking up the driver");
    chip_ = (10 * attribute(device_, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
            attribute(device_, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }

  [[nodiscard]] std::string identity() const override {
    return fmt::format("{}; driver {}; sm_{}", nvrtc().identity(), version_, chip_);
  }

  Compiled compile(const Source& source) override { return nvrtc().compile(source, chip_); }

  std::unique_ptr<DriverKernel> load(const Compiled& compiled) override {
    return std::make_unique<CudaKernel>(context_, device_, compiled);
  }

 private:
  [[nodiscard]] const Nvrtc& nvrtc() const { return Nvrtc::get(version_ / 1000); }

  CUcontext context_;
  CUdevice device_ = 0;
  int version_ = 0;
  int chip_ = 0;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Compiler> open_cuda_compiler(Context& context) {
  return std::make_unique<cuda::CudaCompiler>(static_cast<CUcontext>(context.native_context()));
}

}  // namespace gpuferry::detail
