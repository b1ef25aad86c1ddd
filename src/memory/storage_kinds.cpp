// The kinds of Storage: where each gets its memory, and when it may give it back.

#include <algorithm>
#include <new>

#include "core/deadline.hpp"
#include "core/detached.hpp"
#include "core/handler.hpp"
#include "core/process.hpp"
#include "gpuferry/error.hpp"
#include "memory/device_state.hpp"
#include "memory/reserve.hpp"
#include "memory/storage.hpp"
#include "memory/stream_set.hpp"

namespace gpuferry::detail {
namespace {

/// Smaller results come from the heap: a pinned block would save them little, and cost a mapping each.
constexpr std::size_t kSmallestPooledResult = 256 * kKiB;

class PooledStorage final : public Storage {
 public:
  PooledStorage(const Device& device, DeviceBlock block)
      : Storage(device, {block.base, 0}, MemoryKind::Device, false), block_(block) {}

  ~PooledStorage() override {
    if (!process_is_usable()) return;
    OpenDevice& opened = *device().state().if_open();
    std::optional<std::vector<DriverEvent>> fences(std::in_place);
    StreamSet users;
    try {
      add_users(users);
      users.record(*opened.context, *fences);
    } catch (const std::exception&) {
      fences.reset();
    }
    opened.pool.release(block_, std::move(fences));
  }

 private:
  DeviceBlock block_;
};

class HeapStorage final : public Storage {
 public:
  struct Free {
    void operator()(void* data) const noexcept { ::operator delete(data); }
  };
  using Bytes = std::unique_ptr<void, Free>;

  explicit HeapStorage(Bytes bytes)
      : Storage(Device::cpu(), Address::of(aligned(bytes.get())), MemoryKind::Device, false),
        bytes_(std::move(bytes)) {}

 private:
  static std::byte* aligned(void* data) {
    return static_cast<std::byte*>(data) + -reinterpret_cast<std::uintptr_t>(data) % FreeSpace::kAlignment;
  }

  Bytes bytes_;
};

class HostStorage final : public Storage {
 public:
  HostStorage(Device source, ResultPool::Lease lease, ResultPool* pool)
      : Storage(Device::cpu(), Address::of(lease.block.data()),
                lease.block.is_pinned() ? MemoryKind::Pinned : MemoryKind::Device, false),
        source_(std::move(source)),
        lease_(std::move(lease)),
        pool_(pool) {}

  ~HostStorage() override {
    if (pool_ != nullptr) pool_->give_back(std::move(lease_));
  }

 private:
  Device source_;
  ResultPool::Lease lease_;
  ResultPool* pool_;
};

/// An owner that streams are still reading through.
struct HeldOwner final : Detachable {
  explicit HeldOwner(Device on) : device(std::move(on)) {}

  [[nodiscard]] bool has_ended() const noexcept override {
    return std::ranges::all_of(fences, &DriverEvent::has_ended);
  }
  void cancel() noexcept override {}

  Device device;
  std::shared_ptr<const void> owner;
  std::vector<DriverEvent> fences;
};

class ForeignStorage final : public Storage {
 public:
  ForeignStorage(const Device& device, Address address, std::shared_ptr<const void> owner)
      : Storage(device, address, MemoryKind::Device, true), owner_(std::move(owner)) {}

  ~ForeignStorage() override {
    if (recorded_streams() == nullptr || owner_.use_count() == 0 || !process_is_usable()) return;
    try {
      auto held = std::make_unique<HeldOwner>(device());
      recorded_streams()->record(*device().state().open().context, held->fences);
      if (ends_promptly(held->fences)) return;
      held->owner = std::move(owner_);
      detach(std::move(held));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the owner is released at once
    }
  }

 private:
  std::shared_ptr<const void> owner_;
};

class EmptyStorage final : public Storage {
 public:
  EmptyStorage(const Device& device, MemoryKind kind) : Storage(device, {}, kind, false) {}
};

}  // namespace

StoragePtr Storage::allocate(const Device& device, std::size_t size) {
  DevicePool& pool = device.state().open().pool;
  release_detached();
  if (size == 0) return std::make_shared<EmptyStorage>(device, MemoryKind::Device);
  if (is_handler_thread && !device.is_cpu()) return Reserve::of_thread->allocate(device, size);
  const DeviceBlock block = pool.allocate(size);
  try {
    return std::make_shared<PooledStorage>(device, block);
  } catch (const std::bad_alloc&) {
    pool.release(block, std::vector<DriverEvent>());
    throw;
  }
}

StoragePtr Storage::allocate_pinned(const Device& device, std::size_t size) {
  OpenDevice& opened = device.state().open();
  release_detached();
  if (size == 0) return std::make_shared<EmptyStorage>(Device::cpu(), MemoryKind::Pinned);
  if (!device.is_cpu()) refuse_in_handler("allocate pinned memory");
  const auto attempt = [&] {
    return std::make_shared<HostStorage>(device, ResultPool::Lease{{opened.host, size, PinnedUse::User}}, nullptr);
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
  }
  opened.results.trim();
  const auto start = Clock::now();
  Pacer pacer{Deadline()};
  for (; HostBlock::any_being_released() && Clock::now() - start < std::chrono::seconds(5); release_detached()) {
    pacer.idle();
  }
  return attempt();
}

StoragePtr Storage::allocate_result(const Device& source, std::size_t size, bool must_pin, ResultFacts& facts) {
  ResultPool& pool = source.state().open().results;
  release_detached();
  if (size < kSmallestPooledResult && !must_pin) {
    return std::make_shared<HeapStorage>(HeapStorage::Bytes(::operator new(size + FreeSpace::kAlignment)));
  }
  return std::make_shared<HostStorage>(source, pool.take(size, must_pin, facts), &pool);
}

StoragePtr Storage::foreign(const Device& device, Address address, std::shared_ptr<const void> owner,
                            std::optional<Event> ready) {
  auto storage = std::make_shared<ForeignStorage>(device, address, std::move(owner));
  // A producer that gives an event has said when its data is complete. Otherwise the default stream may be writing it.
  if (ready) {
    storage->set_ready(std::move(*ready));
  } else {
    storage->expose();
  }
  return storage;
}

}  // namespace gpuferry::detail
