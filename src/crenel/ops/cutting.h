#pragma once

#include "crenel/core/error.h"
#include "crenel/ops/lift/lift.h"

// Internal: checks for the ops that cut a dim into views.
namespace crenel {

/// Wraps a dim that can be cut into parts.
inline int64_t dim_to_cut(const Tensor& input, int64_t dim) {
  CRENEL_CHECK(input.dim() > 0, RuntimeError,
               "a 0-dim tensor has no dim to cut. Use unsqueeze(0) first.");
  dim = wrap_dim(dim, input.dim());
  regular_dim(input, dim);
  return dim;
}

/// Each part costs memory even if it is empty, so a count that could never be held fails at once.
inline void check_part_count(int64_t count) {
  constexpr int64_t kMostParts = int64_t{1} << 26;
  CRENEL_CHECK(count <= kMostParts, RuntimeError, "cannot make ", count, " tensors; the limit is ",
               kMostParts, ".");
}

}  // namespace crenel
