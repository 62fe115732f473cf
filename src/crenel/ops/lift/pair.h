#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/tensor/ragged_pair.h"

// The lifts' cases for two ragged dims. Each shows the values to the op again as a tensor with one
// ragged dim: whole blocks, or lines.
namespace crenel {

/// The structure of a broadcast of `operands` that has the shape `shape`, with two ragged sizes.
Ref<const Structure> pair_structure(const Tensors& operands, const Shape& shape);

/// What `align_operand` does for one ragged dim. `operand` broadcasts to the pair's shape.
Tensor align_to_pair(const Tensor& operand, const RaggedPair& pair, int64_t rank);

Tensor along_pair(const Tensor& input, int64_t dim,
                  FunctionRef<Tensor(const Tensor&, int64_t)> again);
Tensor reduce_pair(const Tensor& input, const Dims& dims, bool keepdim,
                   FunctionRef<Tensor(const Tensor&, const Dims&, bool)> again);

/// One component, as a dense view.
Tensor pair_component(const Tensor& pair, int64_t index);

/// The int64 index along a dim other than a jagged tensor's first, as a tensor that broadcasts
/// against `like`.
Tensor positions_along(const Tensor& like, int64_t dim);

}  // namespace crenel
