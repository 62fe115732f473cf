#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Where the two are equal, or are finite and |input - other| <= atol + rtol |other|. They have one
/// dtype.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

// Both read their answer on the host, so they raise under `vmap`.
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

/// Whether the shapes and all the elements are equal. The dtypes may differ.
bool equal(const Tensor& input, const Tensor& other);

}  // namespace crenel
