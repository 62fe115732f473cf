#pragma once

#include "crenel/tensor/tensor.h"

// Products of vectors, and other small cases of what matmul and einsum do.
namespace crenel {

Tensor dot(const Tensor& input, const Tensor& other);

/// Conjugates `input`.
Tensor vdot(const Tensor& input, const Tensor& other);
Tensor mv(const Tensor& input, const Tensor& vec);
Tensor outer(const Tensor& input, const Tensor& vec2);

/// The sum of a matrix's diagonal. Integers give int64.
Tensor trace(const Tensor& input);

}  // namespace crenel
