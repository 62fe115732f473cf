#pragma once

#include "crenel/kernels/backend.h"

namespace crenel::cpu::gemm {

/// `matmul` for float32 and float64, with an output that is not empty.
kernel::Matmul multiply;

}  // namespace crenel::cpu::gemm
