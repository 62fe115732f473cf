#pragma once

#include <optional>

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

namespace crenel::nested {

/// Copies components that differ in at most one dim into a new leaf. If they are all alike, their
/// first dim is the ragged one. The dtype defaults to the first component's.
Tensor nested_tensor(const Tensors& components, std::optional<DType> dtype = {});

/// The same, but gradients flow to the components.
Tensor as_nested_tensor(const Tensors& components, std::optional<DType> dtype = {});

/// Makes dim 1 of a dense tensor ragged: a view where strides allow. A jagged tensor stays as it
/// is.
Tensor as_nested_tensor(const Tensor& tensor, std::optional<DType> dtype = {});

/// Component i is `length[i]` entries of `dim` of `padded[i]`, from `start[i]` on. Both broadcast
/// to [B]. It is a view with holes if strides can merge dim 0 with `dim`, and otherwise a copy.
Tensor narrow(const Tensor& padded, int64_t dim, const Tensor& start, const Tensor& length);

/// A component for each row along the last dim of a dense tensor, with what `mask` selects there.
Tensor masked_select(const Tensor& tensor, const Tensor& mask);

/// A contiguous dense copy, by default as long as the longest component. No size may cut data off.
Tensor to_padded_tensor(const Tensor& jagged, const Scalar& padding,
                        const std::optional<Shape>& output_size = {});

/// A jagged view of `values`. It takes offsets, lengths or both, and copies and checks them.
/// `jagged_dim` is the ragged dim of the result.
Tensor nested_tensor_from_jagged(const Tensor& values, const Tensor& offsets,
                                 const Tensor& lengths = {}, int64_t jagged_dim = 1);

/// A dense view of the components laid end to end, holes included.
Tensor values(const Tensor& jagged);

/// Copies, so writing to them changes nothing. `lengths` is undefined unless lengths were given.
Tensor offsets(const Tensor& jagged);
Tensor lengths(const Tensor& jagged);

}  // namespace crenel::nested
