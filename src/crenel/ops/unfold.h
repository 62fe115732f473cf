#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// A view of the windows of `size` that start every `step` along `dim`. That dim counts the
/// windows, and a new last dim runs through each. Windows that overlap cannot be written to.
Tensor unfold(const Tensor& input, int64_t dim, int64_t size, int64_t step);

}  // namespace crenel
