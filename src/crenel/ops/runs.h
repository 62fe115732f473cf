#pragma once

#include <vector>

#include "crenel/kernels/index_kernels.h"
#include "crenel/tensor/structure.h"

// Dense ops that find and move the rows of segments, which may have holes between them.
namespace crenel {

/// Run i is `lengths[i]` rows that move from one place to another. Both sets of places ascend
/// without overlap.
struct RunList {
  std::vector<int64_t> from;
  std::vector<int64_t> to;
  std::vector<int64_t> lengths;
};

/// [G, A, N, F] to [groups, A, rows, F], as `kernel::CopyRuns` describes.
Tensor copy_runs(const Tensor& input, const RunList& runs, int64_t groups, int64_t rows,
                 const Scalar& filler = 0);

/// Moves each segment of `dim` to where the one of the same length lies in `to`. Holes get zero.
Tensor move_segments(const Tensor& input, int64_t dim, const Segments& from, const Segments& to);

/// The row of each position in its segment. Both are int64, and broadcast. Raises for a position
/// outside its own segment.
Tensor locate_rows(const Segments& segments, const Tensor& ids, const Tensor& positions,
                   IdRule rule);

std::vector<int64_t> starts_of(const Segments& segments);

}  // namespace crenel
