#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "core/deadline.hpp"
#include "gpuferry/receipt.hpp"

namespace gpuferry::detail {

class Job;

/// What a result keeps of the transfer that made it. It holds neither end's memory.
class Ticket {
 public:
  /// Waits for the transfer, and throws what went wrong.
  const Receipt& receipt(Deadline deadline = Deadline());

 private:
  friend class Shipment;

  std::mutex mutex_;
  std::vector<std::shared_ptr<Job>> jobs_;  ///< Those that `receipt_` does not hold yet.
  Clock::time_point start_ = Clock::now();
  Receipt receipt_;
};

using TicketPtr = std::shared_ptr<Ticket>;

}  // namespace gpuferry::detail
