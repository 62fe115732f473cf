#pragma once

#include <cstdint>

#include "crenel/core/function_ref.h"

/// Note [Loading OpenBLAS]
///
/// OpenBLAS maps a buffer of 128 MiB for each core as soon as it is loaded, and one more for each
/// thread that calls it. Where a mapping fails, as under `ulimit -v`, it tries again for ever. So
/// it is not linked, but opened by the first op that needs it, and every buffer is mapped ahead of
/// its use, after a trial has shown that there is room.
namespace crenel::cpu::linalg {

/// Calls `body(begin, end)` on ranges that cover `count` matrices, each of which takes about
/// `flops`. Small or many matrices are spread over our threads; a few large ones get OpenBLAS's.
/// Only `body` may call OpenBLAS. Callers on different threads take turns.
void for_matrices(int64_t count, double flops, FunctionRef<void(int64_t, int64_t)> body);

/// A function of LAPACKE or CBLAS.
void* find_routine(const char* name);

}  // namespace crenel::cpu::linalg
