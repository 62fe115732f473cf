#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// The lift of a matrix product. Both have two dims or more, one at least is jagged, and the sizes
/// that meet are equal. Any of the three matrix dims may be ragged, or else a dim before them.
Tensor lift_product(const Tensor& left, const Tensor& right,
                    FunctionRef<Tensor(const Tensor&, const Tensor&)> dense);

}  // namespace crenel
