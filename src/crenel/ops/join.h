#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

Tensor cat(const Tensors& tensors, int64_t dim = 0);
Tensor stack(const Tensors& tensors, int64_t dim = 0);

}  // namespace crenel
