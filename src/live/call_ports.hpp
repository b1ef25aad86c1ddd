#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "gpuferry/kernel/call_layout.h"

namespace gpuferry::detail {

/// The shape of a host function's ports. kernel/call_layout.h has the protocol.
struct CallLayout {
  std::size_t argument_size = 0;  ///< Both are GF_CALL_STRINGS for byte strings.
  std::size_t result_size = 0;
  std::size_t ports = 1;
  std::size_t lanes = 1;  ///< The most that call together.

  static constexpr std::size_t words_for(std::size_t bytes) noexcept { return bytes / 4 + (bytes % 4 != 0 ? 1 : 0); }

  [[nodiscard]] bool has_strings() const noexcept { return argument_size == GF_CALL_STRINGS; }

  /// An odd number of 128-byte lines, so that the words which the host polls spread over its cache.
  [[nodiscard]] std::size_t area_words() const noexcept {
    const std::size_t each = has_strings() ? std::max<std::size_t>(16, 128 / lanes)
                                           : words_for(std::max({argument_size, result_size, std::size_t{1}}));
    return ((each * lanes + 15) / 16 | 1U) * 16;
  }

  [[nodiscard]] std::size_t shared_bytes() const noexcept { return 2 * ports * area_words() * sizeof(std::uint64_t); }
  [[nodiscard]] std::size_t device_bytes() const noexcept { return ports * GF_CALL_LOCK_BYTES; }
  [[nodiscard]] std::array<std::uint64_t, 4> constants() const noexcept {
    return {argument_size, result_size, ports, area_words()};
  }
};

/// The host's end of one port.
class CallPort {
 public:
  /// `shared` is the memory after the header, all zeros.
  CallPort(const CallLayout& layout, std::byte* shared, std::size_t index) noexcept
      : request_(reinterpret_cast<std::uint64_t*>(shared) + index * layout.area_words()),
        reply_(request_ + layout.ports * layout.area_words()),
        area_words_(static_cast<std::uint32_t>(layout.area_words())),
        most_lanes_(static_cast<std::uint32_t>(layout.lanes)) {}

  /// Whether the next exchange has begun. Then the calls below are about it.
  [[nodiscard]] bool poll() noexcept {
    const auto tag = static_cast<std::uint32_t>(load(0) >> 32U);
    if ((tag & GF_CALL_SEQUENCE_MASK) != sequence_) return false;
    tag_ = tag;
    // A kernel that writes astray must not make the host do so.
    return lanes() >= 1 && lanes() <= most_lanes_;
  }

  [[nodiscard]] std::size_t lanes() const noexcept { return (tag_ & (GF_CALL_POSTED - 1)) >> GF_CALL_TAG_SHIFT; }
  [[nodiscard]] bool is_posted() const noexcept { return (tag_ & GF_CALL_POSTED) != 0; }
  /// The words that each lane has room for.
  [[nodiscard]] std::size_t share() const noexcept { return area_words_ / lanes(); }

  /// Copies `size` bytes from the lane's words, from `first` on. Returns whether they had all arrived.
  [[nodiscard]] bool read(std::size_t lane, std::size_t first, void* target, std::size_t size) const noexcept {
    bool has_arrived = true;
    const std::size_t step = lanes();
    for (std::size_t at = 0, index = first * step + lane; at < size; at += 4, index += step) {
      const std::uint64_t word = load(index);
      has_arrived &= word >> 32U == tag_;
      copy_word(static_cast<std::byte*>(target) + at, &word, size - at);
    }
    return has_arrived;
  }

  /// Call once the request has been read, and before the reply is written.
  void begin_reply() noexcept {
    if (sequence_ % (GF_CALL_SEQUENCES / 2) != 0) return;
    for (std::size_t index = 0; index < area_words_; ++index) {
      std::atomic_ref(request_[index]).store(0, std::memory_order_relaxed);
      std::atomic_ref(reply_[index]).store(0, std::memory_order_relaxed);
    }
  }

  /// The reverse of `read`. The word at index 0 is held back until `end_reply`.
  void write(std::size_t lane, std::size_t first, const void* source, std::size_t size, gf_status status) noexcept {
    const std::size_t step = lanes();
    for (std::size_t at = 0, index = first * step + lane; at < size; at += 4, index += step) {
      std::uint32_t data = 0;
      copy_word(&data, static_cast<const std::byte*>(source) + at, size - at);
      const std::uint64_t word = std::uint64_t{sequence_ | status << GF_CALL_TAG_SHIFT} << 32U | data;
      if (index == 0) {
        first_word_ = word;
      } else {
        std::atomic_ref(reply_[index]).store(word, std::memory_order_relaxed);
      }
    }
  }

  /// The release keeps the wipe before the kernel's next request.
  void end_reply() noexcept {
    std::atomic_ref(reply_[0]).store(first_word_ | std::uint64_t{sequence_} << 32U, std::memory_order_release);
    first_word_ = 0;
    sequence_ = sequence_ % GF_CALL_SEQUENCES + 1;
  }

 private:
  [[nodiscard]] std::uint64_t load(std::size_t index) const noexcept {
    return std::atomic_ref(request_[index]).load(std::memory_order_relaxed);
  }

  static void copy_word(void* target, const void* source, std::size_t left) noexcept {
    if (left >= 4) {
      std::memcpy(target, source, 4);
    } else {
      std::memcpy(target, source, left);
    }
  }

  std::uint64_t* request_;
  std::uint64_t* reply_;
  std::uint32_t area_words_;
  std::uint32_t most_lanes_;
  std::uint32_t sequence_ = 1;
  std::uint32_t tag_ = 0;
  std::uint64_t first_word_ = 0;
};

}  // namespace gpuferry::detail
