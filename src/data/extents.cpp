#include "data/extents.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "gpuferry/tensor.hpp"

namespace gpuferry::detail {
namespace {

std::int64_t fits(std::optional<std::int64_t> value, std::span<const std::int64_t> shape) {
  if (!value) fail(ErrorCode::InvalidArgument, "the shape {} spans more than 2^63 bytes", format_dims(shape));
  return *value;
}

}  // namespace

Extents::Extents(DType dtype, std::span<const std::int64_t> shape, std::span<const std::int64_t> strides)
    : rank_(shape.size()) {
  if (dtype.bits == 0 || dtype.lanes == 0) fail(ErrorCode::InvalidArgument, "the type {} has no bits", dtype.name());
  if (rank_ > kMaxRank) fail(ErrorCode::InvalidArgument, "{} axes are more than the limit of {}", rank_, kMaxRank);
  if (!strides.empty() && strides.size() != rank_) {
    fail(ErrorCode::InvalidArgument, "{} strides do not fit the shape {}", strides.size(), format_dims(shape));
  }
  if (2 * rank_ > few_.size()) many_.resize(2 * rank_);
  std::int64_t* const values = many_.empty() ? few_.data() : many_.data();

  auto dense = static_cast<std::int64_t>(dtype.item_size());
  std::int64_t reach = dense;
  for (std::size_t axis = rank_; axis-- > 0;) {
    const std::int64_t length = shape[axis];
    if (length < 0) fail(ErrorCode::InvalidArgument, "the shape {} has a negative size", format_dims(shape));
    // The stride of an axis with one element means nothing, and producers put anything there.
    const std::int64_t stride = strides.empty() || length <= 1 ? dense : strides[axis];
    values[axis] = length;
    values[rank_ + axis] = stride;
    contiguous_ = contiguous_ && stride == dense;
    const std::int64_t distance = fits(checked_multiply(stride, stride < 0 ? -1 : 1), shape);
    reach =
        fits(checked_add(reach, fits(checked_multiply(distance, std::max<std::int64_t>(length - 1, 0)), shape)), shape);
    dense = fits(checked_multiply(dense, std::max<std::int64_t>(length, 1)), shape);
    size_ *= length;
  }
  contiguous_ = contiguous_ || size_ == 0;
  nbytes_ = size_ * dtype.item_size();
  if (dtype.packed()) {
    if (!contiguous_)
      fail(ErrorCode::Unsupported, "{} shares bytes between elements, so it cannot be strided", dtype.name());
    nbytes_ = divide_up(fits(checked_multiply(size_, std::int64_t{dtype.bits} * dtype.lanes), shape), 8);
  }
}

std::string format_dims(std::span<const std::int64_t> dims) {
  std::string text = "(";
  for (const std::int64_t value : dims) text += fmt::format("{}{}", text.size() > 1 ? ", " : "", value);
  return text + ")";
}

}  // namespace gpuferry::detail
