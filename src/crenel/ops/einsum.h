#pragma once

#include <string_view>

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Sums products of the operands as in "bij,bjk->bik". With no arrow, the result has the dims of
/// "..." and then the letters that occur once, in the order A to Z, a to z. Operands are
/// multiplied two at a time, each time the pair that frees the most memory.
Tensor einsum(std::string_view equation, const Tensors& operands);

/// Contracts each of `a_dims` with its partner in `b_dims`.
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_dims, const Dims& b_dims);

/// Contracts the last `count` dims of `a` with the first of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count = 2);

}  // namespace crenel
