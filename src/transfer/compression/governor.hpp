#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace gpuferry::detail {

/// Judges, from the chunks that a transfer has finished, whether compressing beats sending plain. It reads no clock.
class Governor {
 public:
  static constexpr std::size_t kFewestThreads = 3;

  /// Seconds a byte of plain data: on the link, and for one thread to stage it. Zero if unknown.
  struct Costs {
    double link = 0;
    double copy = 0;
  };

  struct Outcome {
    std::size_t bytes = 0;
    bool was_tried = false;   ///< Whether any time went into compressing it.
    double cpu_seconds = 0;   ///< Of all threads together.
    double link_seconds = 0;  ///< From its turn on the link until it had crossed.
  };

  /// What the plain route is taken for, until its copying has been timed.
  enum class Plain : std::uint8_t { Staged, Direct };

  Governor(std::size_t threads, Costs earlier, Plain route = Plain::Staged) noexcept
      : threads_(static_cast<double>(threads)), earlier_(earlier), route_(route) {}

  void add(const Outcome& outcome) noexcept;

  /// Whether the link is near enough to being the limit, and compressing has not lost lately.
  [[nodiscard]] bool approves() const noexcept;

  /// The seconds that compressing has saved so far, which may be fewer than none.
  [[nodiscard]] double gain() const noexcept { return gain_; }

  /// What the next transfer should start from, if enough has gone plain to tell.
  [[nodiscard]] std::optional<Costs> measured() const noexcept;

 private:
  static constexpr std::size_t kFirstRest = 16;

  [[nodiscard]] Costs costs() const noexcept;

  double threads_;
  Costs earlier_;
  Plain route_;
  Outcome plain_;    ///< Summed.
  double loss_ = 0;  ///< Seconds behind the plain route, with old gains forgotten.
  double gain_ = 0;
  std::size_t rest_ = 0;
  std::size_t next_rest_ = kFirstRest;
};

}  // namespace gpuferry::detail
