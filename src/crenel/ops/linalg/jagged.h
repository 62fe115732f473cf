#pragma once

#include <string_view>

#include "crenel/core/function_ref.h"
#include "crenel/tensor/tensor.h"

namespace crenel::linalg {

/// Runs a matrix op on each component of `a`, and of `b` if that is defined. `shapes` gives the
/// last dims of each result, as in "mk,kn": `a` is m by n, k is the smaller, and `b` is p by q.
Tensors lift_matrices(const Tensor& a, const Tensor& b, std::string_view shapes,
                      FunctionRef<Tensors(const Tensor&, const Tensor&)> dense);

inline Tensors lift_matrices(const Tensor& a, std::string_view shapes,
                             FunctionRef<Tensors(const Tensor&)> dense) {
  return lift_matrices(a, {}, shapes,
                       [&](const Tensor& one, const Tensor& /*absent*/) { return dense(one); });
}

}  // namespace crenel::linalg
