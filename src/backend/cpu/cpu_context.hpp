#pragma once

#include "backend/context.hpp"

namespace gpuferry::detail {

/// Host memory as a device. Its work is done by the time that it is enqueued, so streams and events are null.
class CpuContext : public Context {
 public:
  [[nodiscard]] void* native_context() const noexcept override { return nullptr; }

  [[nodiscard]] std::size_t granule() const noexcept override;
  void* allocate(std::size_t size) override;
  void free(void* base, std::size_t size) noexcept override;
  void check_memory(Address /*address*/, std::size_t /*size*/) override {}

  [[nodiscard]] bool pins_in_place() const noexcept override { return false; }
  Pinning pinning(const std::byte* /*data*/, std::size_t /*size*/) override { return Pinning::None; }

  NativeStream create_stream(bool /*is_for_transfers*/) override { return nullptr; }
  void release_stream(NativeStream /*stream*/) noexcept override {}
  bool retain_stream(NativeStream /*stream*/) override { return true; }

  DriverEvent copy(NativeStream stream, const DriverCopy& copy, bool signal) override;
  void gather(NativeStream stream, const StridedLayout& layout, Address source, Address target,
              ByteRange range) override;
  std::string kernel_problem() override { return {}; }
  void finish(NativeStream /*stream*/) override {}

  DriverEvent record(NativeStream /*stream*/) override { return {}; }
  void wait(NativeStream /*stream*/, void* /*event*/) override {}
  bool is_done(void* /*event*/) override { return true; }
  void release_event(void* /*event*/) noexcept override {}
};

}  // namespace gpuferry::detail
