#include "support/stall.hpp"

#include <thread>
#include <utility>

#include "data/tensor_state.hpp"
#include "memory/device_state.hpp"
#include "support/native.hpp"
#include "support/simulated_gpu.hpp"

namespace gpuferry::test {

Stall::Stall(const Stream& stream) {
  const Device& device = stream.device();
  if (device.info().model == kSimulatedModel) {
    const auto flag = std::make_shared<std::atomic<bool>>(false);
    SimulatedGpu::hold(stream, flag);
    release_ = [flag] { *flag = true; };
    return;
  }
#ifdef GPUFERRY_HAS_CUDA
  if (device.backend() == Backend::Cuda) {
    // Each stall has a word of its own, since a stream may look at it long after the release.
    static const auto* const words = new Tensor(empty({4096}, dtype_of<std::uint32_t>, device, MemoryKind::Pinned));
    static std::size_t used = 0;
    volatile std::uint32_t* const word = words->data<std::uint32_t>() + used++;
    *word = 0;
    CUcontext popped = nullptr;
    GPUFERRY_CU(cuCtxPushCurrent)(static_cast<CUcontext>(device.native_context()));
    GPUFERRY_CU(cuStreamWaitValue32)(static_cast<CUstream>(stream.native()), reinterpret_cast<CUdeviceptr>(word), 1, 0);
    GPUFERRY_CU(cuCtxPopCurrent)(&popped);
    release_ = [word] { *word = 1; };
  }
#endif
#ifdef GPUFERRY_HAS_OPENCL
  if (device.backend() == Backend::OpenCL) {
    cl_event event = GPUFERRY_CL(clCreateUserEvent)(static_cast<cl_context>(device.native_context()), nullptr);
    GPUFERRY_CL(clEnqueueBarrierWithWaitList)(static_cast<cl_command_queue>(stream.native()), 1, &event, nullptr);
    release_ = [event] {
      GPUFERRY_CL(clSetUserEventStatus)(event, CL_COMPLETE);
      GPUFERRY_CL(clReleaseEvent)(event);
    };
  }
#endif
}

void Stall::release() {
  if (release_) std::exchange(release_, nullptr)();
}

void enqueue_copy(const Stream& stream, const Tensor& source, const Tensor& target) {
  stream.device().state().open().context->copy(
      stream.native(), {detail::Direction::OnDevice, source.state().address, target.state().address, source.nbytes()},
      true);
}

}  // namespace gpuferry::test
