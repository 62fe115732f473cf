#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

namespace crenel {

/// `dtype` converts the input first.
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = {});

}  // namespace crenel
