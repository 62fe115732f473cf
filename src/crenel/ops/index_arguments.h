#pragma once

#include "crenel/ops/checks.h"
#include "crenel/ops/lookup.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"

// How the indexing ops take their arguments.
namespace crenel {

/// Dense integers, as int64.
Tensor as_ids(const Tensor& index);

/// A 0-dim tensor is indexed as one of shape (1).
inline Tensor with_a_dim(const Tensor& tensor) {
  return tensor.dim() == 0 ? prim::reshape(tensor, {1}) : tensor;
}

/// The lookup of `gather` and `scatter`, where each element of `index` replaces its own coordinate
/// along `dim`. An empty index may have any shape.
Lookup lookup_by_element(const Shape& table, int64_t dim, const Tensor& index);

}  // namespace crenel
