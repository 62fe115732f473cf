#pragma once

#include "crenel/kernels/backend.h"

// Kernels that work on each segment of dim 1 of [A, N, B] apart, and fill a contiguous output.
// Segment s is rows [offsets[s], offsets[s + 1]); `offsets` is contiguous int64, from 0 to N.
namespace crenel {
namespace kernel {

/// `ReduceDims` into [A, S, B] of the same dtype. An empty segment gives the identity, which for
/// a floating maximum or minimum is an infinity.
using SegmentReduce = void(Reduce op, const Array& input, const Array& offsets, const Array& out);

/// `ArgReduce` into int64 [A, S, B], counting from each segment's start. None is empty.
using SegmentArgReduce = SegmentReduce;

using SegmentSoftmax = void(bool log, const Array& input, const Array& offsets, const Array& out);
using SegmentSoftmaxBackward = void(bool log, const Array& grad, const Array& result,
                                    const Array& offsets, const Array& out);

}  // namespace kernel

struct SegmentKernels {
  kernel::SegmentReduce* reduce;
  kernel::SegmentArgReduce* arg_reduce;
  kernel::SegmentSoftmax* softmax;
  kernel::SegmentSoftmaxBackward* softmax_backward;
};

}  // namespace crenel
