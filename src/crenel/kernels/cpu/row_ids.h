#pragma once

#include <atomic>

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
  const auto first_bad = [&](int64_t group, int64_t begin, int64_t end) -> const int64_t* {
    const int64_t* first = row<int64_t>(ids, group);
    for (int64_t m = begin; m < end; ++m) {
      if (first[m * step] < 0 || first[m * step] >= size) return first + m * step;
    }
    return nullptr;
  };
  std::atomic<bool> failed = false;
  parallel_sheets(groups, count, kElementsPerThread, [&](int64_t g, int64_t begin, int64_t end) {
    if (first_bad(g, begin, end) != nullptr) failed = true;
  });
  // Searched again in order, so that the message does not depend on the threads.
  for (int64_t g = 0; failed && g < groups; ++g) {
    const int64_t* bad = first_bad(g, 0, count);
    CRENEL_CHECK(bad == nullptr, IndexError, "index ", *bad,
                 " is out of bounds for a dimension of size ", size, ".");
  }
}

}  // namespace crenel::cpu
