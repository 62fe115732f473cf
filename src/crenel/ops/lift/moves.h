#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/ops/lift/packing.h"

// Cutting, reordering and joining the batch dim and the ragged dim. See Note [Lifts].
namespace crenel {

/// Whether `dim` is the batch dim or the ragged dim of a tensor with one ragged dim.
bool is_batch_or_ragged(const Tensor& input, int64_t dim);

int64_t longest(const Segments& segments);

/// Components of these lengths, end to end, with `dim` ragged.
Ref<const Structure> packed_with(const std::vector<int64_t>& lengths, int64_t dim, Device device);

/// Puts a structure on dense values. A write to the result reaches them.
Tensor jagged_view(const Tensor& values, Ref<const Structure> structure);

/// A view of the components in `part`, whose step leaves holes.
Tensor view_components(const Tensor& jagged, const Region& part);

/// A view of the consecutive rows `part_of(i, length)` of each component i. The rest become holes.
Tensor view_within(const Tensor& jagged, FunctionRef<Region(int64_t i, int64_t length)> part_of);

/// A copy in which the batch dim, or the ragged dim of each component, grows `factor` times, and
/// position k holds what was at `origin(k, old size)`.
Tensor rearrange(const Tensor& jagged, int64_t dim, int64_t factor,
                 FunctionRef<int64_t(int64_t k, int64_t size)> origin);

/// `flatten` of dims that include the batch dim or the ragged dim. With both, the result is dense.
Tensor flatten_jagged(const Tensor& jagged, int64_t first, int64_t last);

/// `cat` along the batch dim or the ragged dim, for tensors of one dtype whose other sizes agree.
/// A dense one counts as components of equal length.
Tensor join_jagged(const Tensors& tensors, int64_t dim, int64_t ragged_dim);

/// Dense [B, ..., L, ...] as the values [..., B * L, ...] of a tensor with `dim` ragged: a view
/// where strides allow.
Tensor values_of_padded(const Tensor& padded, int64_t dim);

}  // namespace crenel
