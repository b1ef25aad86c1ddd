#include "transfer/compression/governor.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace gpuferry::detail {
namespace {

/// Until measured: PCIe 5 x16, and a server's core.
constexpr Governor::Costs kAssumed{.link = 1 / 50e9, .copy = 1 / 7e9};

/// A transfer's first chunks are slow, so less than this says little.
constexpr std::size_t kEnoughToJudge = 32 * kMiB;

/// The loss that ends compression, and the most that earlier gains can make up for: a thread may lose its core a while.
constexpr double kMostLoss = 0.3e-3;
constexpr double kMostCredit = 2e-3;

}  // namespace

std::optional<Governor::Costs> Governor::measured() const noexcept {
  if (plain_.bytes < kEnoughToJudge) return std::nullopt;
  const auto bytes = static_cast<double>(plain_.bytes);
  // Other transfers and late polling only ever make the link look slower.
  const double link = plain_.link_seconds / bytes;
  return Costs{earlier_.link == 0 ? link : std::min(link, 1.1 * earlier_.link), plain_.cpu_seconds / bytes};
}

Governor::Costs Governor::costs() const noexcept {
  const Costs known = measured().value_or(earlier_);
  return {known.link > 0 ? known.link : kAssumed.link,
          known.copy > 0 || route_ == Plain::Direct ? known.copy : kAssumed.copy};
}

void Governor::add(const Outcome& outcome) noexcept {
  if (!outcome.was_tried) {
    plain_.bytes += outcome.bytes;
    plain_.cpu_seconds += outcome.cpu_seconds;
    plain_.link_seconds += outcome.link_seconds;
    if (rest_ > 0) --rest_;
    return;
  }
  const Costs plain = costs();
  const double taken = std::max(outcome.link_seconds, outcome.cpu_seconds / threads_);
  const double expected = static_cast<double>(outcome.bytes) * std::max(plain.link, plain.copy / threads_);
  gain_ += expected - taken;
  if (rest_ > 0) return;
  loss_ = std::max(loss_ + taken - expected, -kMostCredit);
  if (loss_ <= kMostLoss) return;
  loss_ = 0;
  rest_ = next_rest_;
  next_rest_ *= 4;
}

bool Governor::approves() const noexcept {
  const Costs plain = costs();
  return rest_ == 0 && plain.link >= 0.7 * plain.copy / threads_;
}

}  // namespace gpuferry::detail
