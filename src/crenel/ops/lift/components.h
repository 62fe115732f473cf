#pragma once

#include <span>

#include "crenel/core/function_ref.h"
#include "crenel/tensor/structure.h"

// The lift of last resort, for an op with no packed lowering: it runs once for each component. That
// is right in every mode and pads nothing, but costs a call per component.
namespace crenel {

/// Picks one component's share of an op's operands.
struct Component {
  /// As a dense batch of one. A dense tensor with one entry along `batch_dim` is shared.
  Tensor of(const Tensor& tensor, int64_t batch_dim = 0) const;

  int64_t index;

  /// If positive, this is a made-up component of zeros, which only shows the results' other sizes.
  int64_t probe_length = 0;
};

/// Joins what `op` gives for each component of `model`. The results are ragged at `ragged_dims`:
/// none, one, or their last two. An empty component that `op` refuses stays empty.
Tensors run_per_component(const Tensor& model, const Dims& ragged_dims,
                          FunctionRef<Tensors(const Component&)> op);

/// The same, with the ragged dims of each result.
Tensors run_per_component(const Tensor& model, std::span<const Dims> ragged_dims,
                          FunctionRef<Tensors(const Component&)> op);

/// For one operand and one result.
Tensor map_components(const Tensor& input, const Dims& ragged_dims,
                      FunctionRef<Tensor(const Tensor&)> op);

/// How many times this thread has run an op per component. The support table is made from it.
int64_t& per_component_runs();

/// Where a jagged tensor's shape is `kRagged`.
Dims ragged_dims_of(const Shape& shape);
inline Dims ragged_dims_of(const Tensor& tensor) { return ragged_dims_of(tensor.shape()); }

}  // namespace crenel
