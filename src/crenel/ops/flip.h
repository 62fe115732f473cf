#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// A copy with each of `dims` reversed.
Tensor flip(const Tensor& input, const Dims& dims);

}  // namespace crenel
