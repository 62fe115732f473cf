#pragma once

#include "crenel/ops/write.h"

// A mask is bool, and broadcasts with the input. Where the shape of a result depends on the values
// of a tensor, vmap cannot map over that tensor.
namespace crenel {

/// [count, rank]: the coordinates of each nonzero element, in row-major order.
Tensor nonzero(const Tensor& input);

/// The same as a 1-D tensor per dim, to index with. A 0-dim input counts as 1-D.
Tensors nonzero_per_dim(const Tensor& input);

/// `value` is a number or a 0-dim tensor.
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value,
                   const Into& into = {});

/// The selected elements, in row-major order. Each component of a jagged tensor keeps its own.
Tensor masked_select(const Tensor& input, const Tensor& mask);

/// Replaces the selected elements by the first ones of `source`, both in row-major order.
/// A dense source runs on from one component to the next; a jagged one supplies each by itself.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);

}  // namespace crenel
