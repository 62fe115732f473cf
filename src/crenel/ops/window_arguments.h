#pragma once

#include "crenel/ops/checks.h"

// How the ops that slide a window take their arguments. A `rank` counts the spatial dims, which
// come last.
namespace crenel {

/// No size, stride, padding or reach exceeds this, so that a sum of a few cannot overflow.
inline constexpr int64_t kLongestWindow = int64_t{1} << 58;

/// One value, from `least` up, for each spatial dim. A single one stands for all.
Shape per_dim(const char* what, const Shape& values, int64_t rank, int64_t least);

/// From the first to the last of `count` points that are `step` apart, both included.
int64_t reach_of(int64_t count, int64_t step);

/// How many windows fit in `length`, which includes the padding. Raises if there is none.
int64_t count_windows(int64_t length, int64_t reach, int64_t stride, bool ceil_mode = false);

/// The spatial sizes, none zero, of a dense input of [batch, channels, ...] or [channels, ...].
Shape spatial_sizes(const Tensor& input, int64_t rank);

/// The input's shape with other spatial sizes.
Shape with_spatial_sizes(const Tensor& input, const Shape& sizes);

/// Three sizes, for depth, height and width, of which the missing ones are `fill`.
inline Shape as_three_dims(const Shape& sizes, int64_t fill = 1) {
  return joined(Shape(3 - sizes.size(), fill), sizes);
}

/// `result`, made channels-last if the batch `input` is.
Tensor in_format_of(const Tensor& input, int64_t rank, const Tensor& result);

}  // namespace crenel
