#pragma once

#include "crenel/core/error.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/lift/moves.h"

// Internal: what the ops that cut a dim into views share.
namespace crenel {

/// Wraps a dim that can be cut into parts.
inline int64_t dim_to_cut(const Tensor& input, int64_t dim) {
  CRENEL_CHECK(input.dim() > 0, RuntimeError,
               "a 0-dim tensor has no dim to cut. Use unsqueeze(0) first.");
  dim = wrap_dim(dim, input.dim());
  if (!is_batch_or_ragged(input, dim)) regular_dim(input, dim);
  return dim;
}

/// Each part costs memory even if it is empty, so a count that could never be held fails at once.
inline void check_part_count(int64_t count) {
  constexpr int64_t kMostParts = int64_t{1} << 26;
  CRENEL_CHECK(count <= kMostParts, RuntimeError, "cannot make ", count, " tensors; the limit is ",
               kMostParts, ".");
}

/// Views of `count` parts of the ragged dim. In a component, part p starts at `start(p, length)`.
inline Tensors cut_each_component(const Tensor& jagged, int64_t count,
                                  FunctionRef<int64_t(int64_t part, int64_t length)> start) {
  check_part_count(count);
  Tensors parts;
  for (int64_t part = 0; part < count; ++part) {
    parts.push_back(view_within(jagged, [&](int64_t /*i*/, int64_t length) {
      const int64_t first = std::min(start(part, length), length);
      return Region{1, first, std::min(start(part + 1, length), length) - first};
    }));
  }
  return parts;
}

}  // namespace crenel
