#include "transfer/ticket.hpp"

#include <algorithm>

#include "transfer/job.hpp"

namespace gpuferry::detail {

const Receipt& Ticket::receipt(Deadline deadline) {
  if (is_complete_.load(std::memory_order_acquire)) return receipt_;
  for (const auto& job : jobs_) job->wait(deadline);
  const std::scoped_lock lock(mutex_);
  if (!is_complete_) complete();
  return receipt_;
}

void Ticket::complete() {
  for (const auto& job : jobs_) {
    const Receipt& share = job->receipt();
    receipt_.copies = std::max(receipt_.copies, share.copies);
    receipt_.wire_bytes += share.wire_bytes;
    receipt_.hops.insert(receipt_.hops.end(), share.hops.begin(), share.hops.end());
    add_reason(receipt_, share.reason);
    end_ = std::max(end_, job->end_time());
  }
  receipt_.copies += earlier_copies_;
  receipt_.seconds = std::chrono::duration<double>(end_ - start_).count();
  if (receipt_.reason.empty()) receipt_.reason = "there was nothing to move";
  is_complete_.store(true, std::memory_order_release);
}

}  // namespace gpuferry::detail
