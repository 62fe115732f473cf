#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

namespace crenel::nested {

/// Copies components that differ in at most one dim into a new leaf. If they are all alike, their
/// first dim is the ragged one. The dtype defaults to the first component's.
Tensor nested_tensor(const Tensors& components, std::optional<DType> dtype = {});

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
