#pragma once

#include "crenel/kernels/segment_kernels.h"

namespace crenel::cpu {

kernel::SegmentReduce segment_reduce;
kernel::SegmentArgReduce segment_arg_reduce;
kernel::SegmentSoftmax segment_softmax;
kernel::SegmentSoftmaxBackward segment_softmax_backward;

inline constexpr SegmentKernels kSegmentKernels{segment_reduce, segment_arg_reduce, segment_softmax,
                                                segment_softmax_backward};

}  // namespace crenel::cpu
