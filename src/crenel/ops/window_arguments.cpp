#include "crenel/ops/window_arguments.h"

#include "crenel/ops/conversion.h"

namespace crenel {

Shape per_dim(const char* what, const Shape& values, int64_t rank, int64_t least) {
  CRENEL_CHECK(values.size() == 1 || values.size() == rank, RuntimeError, what,
               " must be one integer, or one for each of the ", rank, " spatial dims, not ", values,
               ".");
  for (const int64_t value : values) {
    CRENEL_CHECK(value >= least, RuntimeError, what, " must be at least ", least, ", not ", values,
                 ".");
    CRENEL_CHECK(value <= kLongestWindow, RuntimeError, what, " is too large: ", values, ".");
  }
  return values.size() == rank ? values : Shape(rank, values[0]);
}

int64_t reach_of(int64_t count, int64_t step) {
  CRENEL_CHECK(count <= kLongestWindow / step, RuntimeError, count, " points that are ", step,
               " apart reach too far.");
  return (count - 1) * step + 1;
}

int64_t count_windows(int64_t length, int64_t reach, int64_t stride, bool ceil_mode) {
  const int64_t room = length - reach + (ceil_mode ? stride - 1 : 0);
  CRENEL_CHECK(room >= 0, RuntimeError, "a window that spans ", reach,
               " does not fit in an input whose size, with padding, is ", length,
               ". Use a smaller kernel or more padding.");
  return room / stride + 1;
}

Shape spatial_sizes(const Tensor& input, int64_t rank) {
  check_dense("the input", input);
  CRENEL_CHECK(rank >= 1 && rank <= 3, ValueError, "there must be 1 to 3 spatial dims, not ", rank,
               ".");
  CRENEL_CHECK(input.dim() == rank + 1 || input.dim() == rank + 2, RuntimeError,
               "the input must have ", rank + 2, " dims, or ", rank + 1,
               " without a batch, but has shape ", input.shape(), ".");
  const Shape sizes = input.shape().slice(input.dim() - rank);
  return per_dim("each spatial size of the input", sizes, rank, 1);
}

Shape with_spatial_sizes(const Tensor& input, const Shape& sizes) {
  Shape shape = joined(input.shape().slice(0, input.dim() - sizes.size()), sizes);
  checked_numel(shape);
  return shape;
}

Tensor in_format_of(const Tensor& input, int64_t rank, const Tensor& result) {
  const auto format = rank == 3 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
  const bool is_last = is_contiguous(input, format) && !is_contiguous(input);
  return is_last ? contiguous(result, format) : result;
}

}  // namespace crenel
