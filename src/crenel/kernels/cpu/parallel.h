#pragma once

#include <cstdint>

#include "crenel/core/function_ref.h"
#include "crenel/kernels/threads.h"

namespace crenel::cpu {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// An exception thrown by a body reaches the caller. A call from inside a body runs serially.

/// Calls `body(begin, end)` on ranges that cover [0, count), one per thread. They start at
/// multiples of `grain`, so up to `grain` items stay on the calling thread. Where the split could
/// change a result, as in a sum, make the items tiles of a fixed size.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// Calls `body(task, worker)` for each task in [0, count), handing them out in order to whichever
/// of at most `workers` threads is free. `worker` is below `workers`: use it to pick scratch
/// memory.
void parallel_tasks(int64_t count, int64_t workers, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace crenel::cpu
