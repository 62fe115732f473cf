#pragma once

#include <string_view>

#include "crenel/core/error.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"

namespace crenel {

/// Internal: applies a loss's `reduction`. `count` gives the divisor of a mean.
inline Tensor reduce_losses(const Tensor& losses, std::string_view reduction,
                            FunctionRef<Operand()> count) {
  if (reduction == "none") return losses;
  CRENEL_CHECK(reduction == "sum" || reduction == "mean", ValueError,
               "reduction must be 'none', 'mean' or 'sum', not '", reduction, "'.");
  const Tensor total = sum(losses, {}, false, widened(losses.dtype()));
  return to(reduction == "sum" ? total : total / count(), losses.dtype());
}

}  // namespace crenel
