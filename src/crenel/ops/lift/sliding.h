#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// A window that moves along one dim, with zeros before and after the data.
struct SlidingWindow {
  int64_t reach;
  int64_t stride;
  int64_t zeros_before;
  int64_t zeros_after;
};

/// The lift of a convolution over jagged [B, C, j]. It lays the components out in one row, each
/// with its own zeros, has `dense` slide over that [1, C, T] with no more padding, and keeps the
/// windows that lie within one component. An empty component stays empty.
Tensor lift_sliding(const Tensor& input, const SlidingWindow& window,
                    FunctionRef<Tensor(const Tensor&)> dense);

}  // namespace crenel
