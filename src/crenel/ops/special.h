#pragma once

#include <optional>

#include "crenel/ops/write.h"

// Pointwise functions with a signature of their own, which therefore have no row in the op table.
namespace crenel {

/// The input itself, which must not be bool.
Tensor positive(const Tensor& input);

/// The nth derivative of `digamma`.
Tensor polygamma(int64_t n, const Tensor& input, const Into& into = {});

/// log(p / (1 - p)), where p is the input, clamped to [eps, 1 - eps] if `eps` is given.
Tensor logit(const Tensor& input, std::optional<double> eps = {}, const Into& into = {});

/// Replaces NaN, by default with 0, and the infinities, by default with the dtype's extremes. The
/// parts of a complex number are treated apart.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {},
                  const Into& into = {});

}  // namespace crenel
