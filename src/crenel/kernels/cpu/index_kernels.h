#pragma once

#include "crenel/kernels/index_kernels.h"

namespace crenel::cpu {

kernel::Gather gather;
kernel::Scatter scatter;
kernel::CountTrue count_true;
kernel::FindTrue find_true;
kernel::SearchSorted search_sorted;
kernel::OrderRows order_rows;

inline constexpr IndexKernels kIndexKernels{
    .gather = gather,
    .scatter = scatter,
    .count_true = count_true,
    .find_true = find_true,
    .search_sorted = search_sorted,
    .order_rows = order_rows,
};

}  // namespace crenel::cpu
