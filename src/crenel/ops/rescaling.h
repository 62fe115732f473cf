#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Ops that divide vectors by their lengths.
namespace crenel {

/// Over the last dims, whose sizes are `normalized_shape`: input / sqrt(mean(input^2) + eps).
/// `eps` defaults to the machine epsilon of the dtype that this is computed in.
Tensor rms_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

/// input / max(its p-norm over `dims`, eps).
Tensor normalize(const Tensor& input, double p = 2, const Dims& dims = {1}, double eps = 1e-12);

/// The two broadcast. Each length counts as at least `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);

}  // namespace crenel
