#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Running results along one dim. Along a jagged tensor's ragged dim, each component starts afresh.
namespace crenel {

/// The input is first converted to `dtype`, which for integers and bools defaults to int64.
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

/// The derivatives of both never divide, so they are exact where the input has zeros.
Tensor cumprod(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

/// An infinite result has the derivative zero.
Tensor logcumsumexp(const Tensor& input, int64_t dim);

/// Each element less the one before, `n` times over. Bools give whether they differ.
Tensor diff(const Tensor& input, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
            const Tensor& append = {});

}  // namespace crenel
