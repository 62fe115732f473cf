#pragma once

#include <optional>

#include "crenel/ops/write.h"

// Special functions that take a parameter, and so have no row in the op table.
namespace crenel {

/// The nth derivative of `digamma`.
Tensor polygamma(int64_t n, const Tensor& input, const Into& into = {});

/// log(p / (1 - p)), where p is the input, clamped to [eps, 1 - eps] if `eps` is given.
Tensor logit(const Tensor& input, std::optional<double> eps = {}, const Into& into = {});

}  // namespace crenel
