#pragma once

#include "crenel/kernels/backend.h"

namespace crenel {

/// Discrete draws. Row g of contiguous int64 `out` [G, N] comes from the stream of int64 keys[g].
/// See Note [Kernel contract].
struct SamplingKernels {
  /// Uniform from `first` to `last`, both included.
  void (*integers)(const Array& keys, int64_t first, int64_t last, const Array& out);

  /// 0 to N - 1, each order equally likely.
  void (*permutation)(const Array& keys, const Array& out);

  /// Positions in floating weights[g], of [G, C], in proportion to them. Raises unless they are
  /// finite and not negative, and enough of them are positive.
  void (*multinomial)(const Array& keys, const Array& weights, bool replacement, const Array& out);
};

namespace cpu {
extern const SamplingKernels kSamplingKernels;
}

}  // namespace crenel
