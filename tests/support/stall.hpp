#pragma once

#include <functional>

#include "gpuferry/stream.hpp"
#include "gpuferry/tensor.hpp"

namespace gpuferry::test {

/// Holds a stream up, as a long kernel would, until it is released or destroyed. Not for `cpu`.
class Stall {
 public:
  explicit Stall(const Stream& stream);
  ~Stall() { release(); }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

  void release();

 private:
  std::function<void()> release_;
};

/// Enqueues, as a user's own code would, a copy of one contiguous device tensor over another.
void enqueue_copy(const Stream& stream, const Tensor& source, const Tensor& target);

}  // namespace gpuferry::test
