#pragma once

#include <cstdint>

namespace crenel {

inline constexpr int64_t kMaxThreads = 1024;

/// How many threads a CPU kernel may use, in the whole process. It starts as OpenMP's default,
/// which follows `OMP_NUM_THREADS`.
int64_t get_num_threads();
void set_num_threads(int64_t count);

}  // namespace crenel
