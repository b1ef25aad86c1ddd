#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/context.hpp"
#include "gpuferry/device_info.hpp"
#include "memory/free_space.hpp"

namespace gpuferry::detail {

/// A device's memory pool. A freed block is reused only after the streams that used it, and the pool keeps at most
/// `limit` bytes that are not in use. Thread-safe.
class DevicePool {
 public:
  DevicePool(Context& context, const DeviceInfo& info, std::size_t limit);
  ~DevicePool();
  DevicePool(const DevicePool&) = delete;
  DevicePool& operator=(const DevicePool&) = delete;

  /// Gives all that it can back to the driver before it throws `OutOfMemory`.
  DeviceBlock allocate(std::size_t size);

  /// The block is free once `fences` are done. Without them it waits for all work in the context. Marking that would
  /// break a graph capture, so it is put off until the memory is needed or the pool is over its limit.
  void release(DeviceBlock block, std::optional<std::vector<DriverEvent>> fences) noexcept;

  void trim();

  /// Nothing goes back to the driver while the context is live. This catches up afterwards.
  void settle();

  [[nodiscard]] std::size_t in_use() const;
  [[nodiscard]] std::size_t cached() const;

 private:
  struct Pending {
    std::vector<DeviceBlock> blocks;
    std::vector<DriverEvent> fences;
  };

  /// Lets the background sweep find the pool, or learn that it is gone.
  struct Link {
    std::mutex mutex;
    DevicePool* pool = nullptr;
  };

  std::optional<DeviceBlock> try_allocate(std::size_t size);
  void fence_the_unfenced();
  void collect_locked();
  /// Frees segments until `keep` bytes or fewer are cached. Returns whether pending blocks stand in the way.
  bool shrink(std::size_t keep);
  void sweep_in_background();

  Context* context_;
  const DeviceInfo* info_;
  std::size_t limit_;
  std::shared_ptr<Link> link_ = std::make_shared<Link>();

  mutable std::mutex mutex_;
  FreeSpace space_;
  std::vector<Pending> pending_;
  std::vector<DeviceBlock> unfenced_;
  std::size_t pending_bytes_ = 0;  ///< Of both lists.
  std::size_t in_use_ = 0;
  bool is_sweeping_ = false;
};

}  // namespace gpuferry::detail
