#pragma once

#include <cstdint>

namespace crenel {

/// Host memory on a 64-byte boundary, or null if there is not enough. Safe from any thread.
void* allocate_host(int64_t bytes);

/// `bytes` is what was asked of `allocate_host`.
void free_host(void* block, int64_t bytes);

}  // namespace crenel
