#pragma once

#include "crenel/kernels/backend.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// A pointwise op on a jagged tensor and a dense one with an entry per component, which is read
/// where it is and not repeated for each row. Undefined if the operands are of another kind, if a
/// level would record the op, or if the components are too small for that to pay.
Tensor try_pointwise_per_component(PointwiseOp op, const Tensors& inputs, DType compute,
                                   DType result);

}  // namespace crenel
