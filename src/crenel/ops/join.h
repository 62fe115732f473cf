#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Along dim 0 jagged tensors append their components, and along the ragged dim they join them one
/// by one. There a dense tensor counts as components of equal length.
Tensor cat(const Tensors& tensors, int64_t dim = 0);
Tensor stack(const Tensors& tensors, int64_t dim = 0);

}  // namespace crenel
