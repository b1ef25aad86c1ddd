#pragma once

#include <array>
#include <cstdint>

#include "gpuferry/receipt.hpp"
#include "transfer/leg.hpp"

namespace gpuferry::detail {

/// Counts the chunks of a leg as they complete, and writes them up.
class Tally {
 public:
  void add(const Route& route, const Chunk& chunk);

  /// Adds hops and reasons to `receipt`, and its copies if they are the most so far.
  void write(const Leg& leg, Receipt& receipt) const;

 private:
  struct Count {
    std::uint64_t bytes = 0;
    std::uint64_t operations = 0;
  };

  struct WayCounts {
    Count gathered, fetched, copied, sent;
  };

  static void write_hops(const Leg& leg, Way way, const WayCounts& counts, Receipt& receipt);

  std::array<WayCounts, kWays> ways_{};
};

/// Adds to `receipt` what the leg's route does if it runs to its end. Its rings must be open.
void write_whole(const Leg& leg, Receipt& receipt);

/// Appends a clause to a receipt's reason, unless it is there already.
void add_reason(Receipt& receipt, std::string_view reason);

}  // namespace gpuferry::detail
