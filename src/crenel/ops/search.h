#pragma once

#include "crenel/ops/operand.h"

namespace crenel {

struct SearchOptions {
  bool out_int32 = false;

  /// Whether a value goes after those equal to it, and not before them.
  bool right = false;

  /// If defined, the order along the last dim in which the sequence is sorted.
  Tensor sorter = {};
};

/// Where each value would go in the ascending last dim of `sorted`, in which NaN comes last. Unless
/// `sorted` is 1-D, the values have its other dims.
Tensor searchsorted(const Tensor& sorted, const Operand& values, const SearchOptions& options = {});

/// `searchsorted` in 1-D `boundaries`.
Tensor bucketize(const Operand& input, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);

/// Whether each of `elements` equals one of `candidates`.
Tensor isin(const Operand& elements, const Operand& candidates, bool invert = false);

}  // namespace crenel
