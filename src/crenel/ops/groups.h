#pragma once

#include "crenel/ops/segments.h"

// Lets a reduction, a scan or a sort be written once, for a dense dim and for a ragged one. It is
// not part of the public API.
namespace crenel {

/// Which elements of dense values are taken together: those that differ only along `dims`. With
/// `offsets`, the values are [A, N, B] and each segment of dim 1 is apart from the others.
struct Groups {
  /// Accumulates in, and gives, `dtype`.
  Tensor sum(const Tensor& values, DType dtype) const;
  Tensor sum(const Tensor& values) const { return sum(values, values.dtype()); }

  /// Makes one result per group broadcast to `values`.
  Tensor spread(const Tensor& results, const Tensor& values) const;

  Dims dims = {1};
  Tensor offsets = {};

  /// The offsets on the host. Lifts supply them for checks; rules have none.
  const Segments* segments = nullptr;
};

using OnGroups = FunctionRef<Tensor(const Tensor& values, const Groups& groups)>;

/// Whether a group may have no elements.
enum class Empty : uint8_t { allowed, refused };

// These lift onto every layout. Each calls `op` once. Dims are wrapped.

/// `op` gives one result per group.
Tensor reduce_groups(const Tensor& input, const Dims& dims, bool keepdim, Empty empty, OnGroups op);

/// The same for one dim or all of them, which `op` sees as dim 1 of [A, N, B].
Tensor reduce_columns(const Tensor& input, const Dims& dims, bool keepdim, Empty empty,
                      OnGroups op);

/// `op` maps [A, N, B] to the same shape.
Tensor map_columns(const Tensor& input, int64_t dim, OnGroups op);

/// `op` gives `count` results for each group of [A, N, B], end to end along dim 1. Along the ragged
/// dim the result is dense.
Tensor pick_from_columns(const Tensor& input, int64_t dim, int64_t count, OnGroups op);

/// Applies `op` to the segments of `dim`.
Tensor through_columns(const Tensor& values, int64_t dim, const Segments& segments, OnGroups op);

}  // namespace crenel
