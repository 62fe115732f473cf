#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// The same bytes read as another dtype, with no derivative. If the elements change in size, so
/// does the last dim, which must then be contiguous.
Tensor view_dtype(const Tensor& input, DType dtype);

}  // namespace crenel
