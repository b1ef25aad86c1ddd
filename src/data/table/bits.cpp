#include "data/table/bits.hpp"

namespace gpuferry::detail {

std::int64_t count_zeros(Bits bits, std::int64_t length) noexcept {
  if (bits.bytes == nullptr) return 0;
  std::int64_t ones = 0;
  std::int64_t done = 0;
  for (; done < length && (bits.first + done) % 8 != 0; ++done) ones += bits[done] ? 1 : 0;
  for (; length - done >= 64; done += 64) {
    ones += std::popcount(load<std::uint64_t>(bits.bytes + (bits.first + done) / 8));
  }
  for (; done < length; ++done) ones += bits[done] ? 1 : 0;
  return length - ones;
}

void BitWriter::append(Bits bits, std::int64_t length) noexcept {
  // Seven bytes a step: one word holds them at any shift, on the way in and on the way out.
  constexpr std::uint64_t kStep = (std::uint64_t{1} << 56) - 1;
  for (; length >= 64; length -= 56, bits.first += 56) {
    const std::uint64_t word =
        bits.bytes == nullptr ? kStep : load<std::uint64_t>(bits.bytes + bits.first / 8) >> (bits.first % 8);
    const std::uint64_t joined = pending_ | (word & kStep) << count_;
    std::memcpy(target_, &joined, 7);
    target_ += 7;
    pending_ = joined >> 56;
  }
  for (std::int64_t index = 0; index < length; ++index) {
    pending_ |= std::uint64_t{bits[index] ? 1U : 0U} << count_;
    if (++count_ == 8) finish();
  }
}

void BitWriter::finish() noexcept {
  if (count_ != 0) *target_++ = static_cast<std::byte>(pending_);
  pending_ = 0;
  count_ = 0;
}

}  // namespace gpuferry::detail
