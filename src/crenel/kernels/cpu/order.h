#pragma once

#include "crenel/kernels/order_kernels.h"

namespace crenel::cpu {

kernel::ScanDim scan;
kernel::Recurrence recurrence;
kernel::ArgScan arg_scan;
kernel::ArgSort arg_sort;
kernel::ArgSelect arg_select;

inline constexpr OrderKernels kOrderKernels{scan, recurrence, arg_scan, arg_sort, arg_select};

}  // namespace crenel::cpu
