#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Reductions that are composed of those in reduce.h. No dims means all of them, unless said.
namespace crenel {

/// Absent dims mean all of them, and an empty list none. A uint8 input gives uint8, not bool.
Tensor all(const Tensor& input, const std::optional<Dims>& dims = {}, bool keepdim = false);
Tensor any(const Tensor& input, const std::optional<Dims>& dims = {}, bool keepdim = false);
Tensor count_nonzero(const Tensor& input, const Dims& dims = {});

Tensor nansum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
              std::optional<DType> dtype = {});

/// Python's `std`. Where it is zero, so is its derivative.
Tensor standard_deviation(const Tensor& input, const Dims& dims = {}, double correction = 1,
                          bool keepdim = false);

/// A result of -inf, as where every element is masked out, has the derivative zero.
Tensor logsumexp(const Tensor& input, const Dims& dims, bool keepdim = false);

/// sum(|x| ^ ord) ^ (1 / ord). For 0 it counts what is not zero, and for the infinities it is the
/// largest or the smallest |x|. At a kink the derivative is the subgradient of least norm.
/// The input is first converted to `dtype`, which may not be narrower. Order 2 squares the elements
/// as they are, so in float32 it overflows past 1e19.
Tensor vector_norm(const Tensor& input, double ord = 2, const Dims& dims = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

}  // namespace crenel
