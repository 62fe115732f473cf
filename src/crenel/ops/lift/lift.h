#pragma once

#include <optional>

#include "crenel/core/function_ref.h"
#include "crenel/ops/lift/packing.h"

/// Note [Lifts]
///
/// An op is written for dense tensors, and names its class by the lift that it calls. The lift
/// lowers any other layout to dense ops on its values. It says nothing about derivatives, which
/// therefore work on every layout. A dense input is passed straight on. Dims are wrapped.
namespace crenel {

/// Operands that broadcast.
Tensor lift_pointwise(const Tensors& operands, FunctionRef<Tensor(const Tensors&)> dense);

/// An op that replaces the last `count` dims and treats all others alike.
Tensor lift_trailing(const Tensor& input, int64_t count, FunctionRef<Tensor(const Tensor&)> dense);

/// An op's lowering onto the segments of one dim of packed values.
using OnSegments = FunctionRef<Tensor(const Tensor&, int64_t dim, const Segments&)>;

/// An op along one dim that keeps the shape. Without `segmented`, it runs per component along the
/// ragged dim.
Tensor lift_along(const Tensor& input, int64_t dim,
                  FunctionRef<Tensor(const Tensor&, int64_t)> dense,
                  std::optional<OnSegments> segmented = {});

using DenseReduction = FunctionRef<Tensor(const Tensor&, const Dims&, bool keepdim)>;

/// Over the ragged dim the result is dense. `segmented` gives one entry per segment, and gets any
/// other reduced dims merged into its own. Without it, that case runs per component.
Tensor lift_reduction(const Tensor& input, const Dims& dims, bool keepdim, DenseReduction dense,
                      std::optional<OnSegments> segmented = {});

/// The dim of the values that is `dim` of the tensor. Raises for the batch dim and the ragged dim.
int64_t regular_dim(const Tensor& input, int64_t dim);

/// What a view does to the values, and the structure that it leaves.
struct LiftedView {
  Shape argument;
  Ref<const Structure> structure;
};

/// `shape` is complete, with `kRagged` in it for a jagged tensor.
LiftedView lift_reshape(const Tensor& input, const Shape& shape);
LiftedView lift_expand(const Tensor& input, const Shape& shape);
LiftedView lift_permute(const Tensor& input, const Dims& order);

}  // namespace crenel
