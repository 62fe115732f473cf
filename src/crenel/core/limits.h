#pragma once

#include "crenel/core/dtype.h"

namespace crenel {

struct FloatLimits {
  /// The gap from 1 to the next number.
  double eps;
  double smallest_normal;
  double max;

  /// The smallest power of ten that is at least `eps`.
  double resolution;
};

struct IntegerLimits {
  int64_t min;
  int64_t max;
};

/// Of a floating dtype, or of the parts of a complex one.
FloatLimits float_limits(DType dtype);
IntegerLimits integer_limits(DType dtype);

}  // namespace crenel
