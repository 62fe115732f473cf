#pragma once

#include <variant>

#include "crenel/tensor/tensor.h"

// NumPy's ways to cut a tensor into blocks and to assemble one from them.
namespace crenel {

/// A number of parts, or the positions at which to cut.
using Cuts = std::variant<int64_t, Shape>;

/// Views. Parts differ in size by at most 1, the larger first; positions are read as in a slice.
Tensors tensor_split(const Tensor& input, const Cuts& cuts, int64_t dim = 0);

/// The same along dim 1 (or a vector's only one), dim 0 and dim 2, but parts must be equal.
Tensors hsplit(const Tensor& input, const Cuts& cuts);
Tensors vsplit(const Tensor& input, const Cuts& cuts);
Tensors dsplit(const Tensor& input, const Cuts& cuts);

/// Their inverses, which first add dims as `atleast_1d`, `atleast_2d` and `atleast_3d` do.
Tensor hstack(const Tensors& tensors);
Tensor vstack(const Tensors& tensors);
Tensor dstack(const Tensors& tensors);

/// `hstack`, with each vector as one column.
Tensor column_stack(const Tensors& tensors);

/// A matrix with a vector on a diagonal, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& input, int64_t offset = 0);

}  // namespace crenel
