#pragma once

#include "crenel/kernels/index_kernels.h"

namespace crenel::cpu {

kernel::Gather gather;
kernel::Scatter scatter;

inline constexpr IndexKernels kIndexKernels{
    .gather = gather,
    .scatter = scatter,
};

}  // namespace crenel::cpu
