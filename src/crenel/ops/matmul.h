#pragma once

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

Tensor matmul(const Tensor& input, const Tensor& other);
Tensor mm(const Tensor& input, const Tensor& mat2);
Tensor bmm(const Tensor& input, const Tensor& mat2);

/// beta * input + alpha * (mat1 @ mat2). With a beta of 0, NaN in `input` is ignored.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
             const Scalar& alpha = 1);

/// The same for batches of matrices.
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
               const Scalar& beta = 1, const Scalar& alpha = 1);

/// input @ weight.T + bias, over the last dim.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace crenel
