#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/tensor/structure.h"

// Dense ops on the segments of one dim. They know offsets, not layouts. The segments have no holes.
namespace crenel {

/// Views `input` as rows along `dim`, maps [N, F] to [M, F], and gives the other dims back.
Tensor along_rows(const Tensor& input, int64_t dim, FunctionRef<Tensor(const Tensor&)> map);

/// One sum per segment; an empty segment gives zero.
Tensor segment_sum(const Tensor& input, int64_t dim, const Segments& segments);

/// Its transpose: entry i of `dim`, once for each row of segment i.
Tensor segment_repeat(const Tensor& input, int64_t dim, const Segments& segments);

}  // namespace crenel
