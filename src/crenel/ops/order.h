#pragma once

#include "crenel/tensor/tensor.h"

// Ops that choose elements by their order. NaN sorts after every number, and is both the maximum
// and the minimum. Where positions are returned, the elements there get the whole gradient.
namespace crenel {

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// Stable: ties stay in order.
ValuesAndIndices sort(const Tensor& input, int64_t dim = -1, bool descending = false);
Tensor argsort(const Tensor& input, int64_t dim = -1, bool descending = false);

/// The first `k` elements of `sort`, found without sorting the rest. Along the ragged dim the
/// result is dense, and every component needs that many.
ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim = -1, bool largest = true);

/// The `k`-th smallest element, counting from 1.
ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t dim = -1, bool keepdim = false);

/// The lower of two middle elements. `median` gives NaN if there is one; `nanmedian` skips them.
ValuesAndIndices median(const Tensor& input, int64_t dim, bool keepdim = false);
ValuesAndIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim = false);

/// Of all the elements. Ties share the gradient equally.
Tensor median(const Tensor& input);
Tensor nanmedian(const Tensor& input);

/// The first of any ties.
ValuesAndIndices max(const Tensor& input, int64_t dim, bool keepdim = false);
ValuesAndIndices min(const Tensor& input, int64_t dim, bool keepdim = false);

/// The extreme so far, and the last of any ties.
ValuesAndIndices cummax(const Tensor& input, int64_t dim);
ValuesAndIndices cummin(const Tensor& input, int64_t dim);

}  // namespace crenel
