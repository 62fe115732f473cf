#pragma once

#include "crenel/kernels/window_kernels.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// The three tensors of a convolution, shaped as for `kernel::Convolve`.
enum class ConvolutionRole : uint8_t { input, weight, output };

/// The one of them that is `wanted`, whose last three sizes are `sizes`, from the other two.
Tensor convolve(ConvolutionRole wanted, const Tensor& first, const Tensor& second,
                const Tensor& bias, const Sliding& sliding, const Shape& sizes);

}  // namespace crenel
