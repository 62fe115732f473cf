#pragma once

#include "crenel/core/error.h"
#include "crenel/tensor/tensor.h"

// Internal: what the normalisations share.
namespace crenel {

inline void check_normalized_shape(const Tensor& input, const Shape& normalized_shape) {
  const int64_t lead = input.dim() - normalized_shape.size();
  CRENEL_CHECK(
      !normalized_shape.empty() && lead >= 0 && input.shape().slice(lead) == normalized_shape,
      RuntimeError, "normalized_shape ", normalized_shape, " must be the end of the input's shape ",
      input.shape(), ".");
}

inline void check_parameter_shape(const char* what, const Tensor& parameter,
                                  const Shape& normalized_shape) {
  CRENEL_CHECK(parameter.shape() == normalized_shape, RuntimeError, what, " has shape ",
               parameter.shape(), ", but normalized_shape is ", normalized_shape, ".");
}

/// (input - mean) / sqrt(variance + eps) over `dims`, on any layout and with no fused kernel.
Tensor standardized(const Tensor& input, const Dims& dims, double eps);

}  // namespace crenel
