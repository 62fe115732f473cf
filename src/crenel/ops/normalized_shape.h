#pragma once

#include "crenel/core/error.h"
#include "crenel/tensor/tensor.h"

// Internal: checks for the ops that normalise over the last dims.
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

}  // namespace crenel
