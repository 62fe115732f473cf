#pragma once

#include "crenel/tensor/structure.h"

namespace crenel {

/// One dim of each component's matrix: a fixed size, or the lengths of segments without holes.
struct Extent {
  int64_t size = 0;
  Ref<const Segments> segments;
};

/// A product of one [m, k] and one [k, n] matrix for each of `count` components and G groups.
///
/// Matrices are stored by their extents: [G, count, r, c] if both are fixed, [G, T, c] or [G, r, T]
/// if one is ragged, and [G, P] in row-major blocks if both are. These forms are closed under
/// differentiation. A transposed factor is stored as its transpose.
struct BlockProduct {
  int64_t count;
  Extent m;
  Extent k;
  Extent n;
  bool a_is_transposed = false;
  bool b_is_transposed = false;
};

Tensor block_matmul(const Tensor& a, const Tensor& b, const BlockProduct& product);

}  // namespace crenel
