#pragma once

#include "crenel/kernels/index_kernels.h"

namespace crenel::cpu {

kernel::Gather gather;
kernel::Scatter scatter;
kernel::CountTrue count_true;
kernel::FindTrue find_true;
kernel::SearchSorted search_sorted;
kernel::OrderRows order_rows;
kernel::CopyRuns copy_runs;
kernel::LocateRows locate_rows;
kernel::PointwiseBySegment pointwise_by_segment;

inline constexpr IndexKernels kIndexKernels{
    .gather = gather,
    .scatter = scatter,
    .count_true = count_true,
    .find_true = find_true,
    .search_sorted = search_sorted,
    .order_rows = order_rows,
    .copy_runs = copy_runs,
    .locate_rows = locate_rows,
    .pointwise_by_segment = pointwise_by_segment,
};

}  // namespace crenel::cpu
