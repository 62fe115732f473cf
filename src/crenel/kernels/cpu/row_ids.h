#pragma once

#include "crenel/core/error.h"
#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {

/// How many of the groups of int64 [G, M] ids can differ.
inline int64_t distinct_groups(const Array& ids) {
  return ids.stride(0) == 0 ? std::min<int64_t>(ids.size(0), 1) : ids.size(0);
}

/// Raises IndexError for the first of [G, M] `ids` that is outside [0, size).
inline void check_ids(const Array& ids, int64_t size) {
  if (ids.numel() == 0) return;
  const int64_t groups = distinct_groups(ids);
  const int64_t step = ids.stride(1);
  const int64_t count = step == 0 ? 1 : ids.size(1);
  for (int64_t g = 0; g < groups; ++g) {
    const int64_t* first = row<int64_t>(ids, g);
    for (int64_t m = 0; m < count; ++m) {
      const int64_t id = first[m * step];
      CRENEL_CHECK(id >= 0 && id < size, IndexError, "index ", id,
                   " is out of bounds for a dimension of size ", size, ".");
    }
  }
}

}  // namespace crenel::cpu
