#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Normalises over the last dims, whose sizes are `normalized_shape`. One may be ragged.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

}  // namespace crenel
