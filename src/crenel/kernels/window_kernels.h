#pragma once

#include <array>

#include "crenel/kernels/backend.h"

namespace crenel {

/// How a filter moves over depth, height and width. Along each, tap t of output i meets input
/// i * stride + t * dilation - padding, and the input is zero beyond its ends.
struct Sliding {
  std::array<int64_t, 3> stride{1, 1, 1};
  std::array<int64_t, 3> padding{0, 0, 0};
  std::array<int64_t, 3> dilation{1, 1, 1};
};

/// Which inputs each output reads along one dim: output i reads `count` of them, `step` apart,
/// from `first` on. All are in range.
struct Bands {
  Array bounds;  // Contiguous int64 [outputs, 2]: first and count.
  int64_t step = 1;
};

/// See Note [Kernel contract]. Every `out` here is contiguous.
namespace kernel {

/// A convolution relates an input [N, G, I, D, H, W], a weight [G, O, I, Kd, Kh, Kw] and an output
/// [N, G, O, D', H', W'] of one dtype, any but bool. Given two of them, in that order, this is the
/// sum of their products for each element of the third. Nothing is conjugated. `bias` is optional,
/// and shaped like dims 1 and 2 of `out`; a weight takes none, and cannot hold integers.
/// Scratch memory does not grow with the number of taps times the number of positions.
using Convolve = void(const Array& first, const Array& second, const Array& bias,
                      const Sliding& sliding, const Array& out);

/// Weighted sums over bands of dim 1: [A, N, B] to [A, M, B], in float32, float64 or int64.
/// `weights` is contiguous [M, longest band], or absent for ones. The step is 1.
/// The transposed kernel maps [A, M, B] to [A, N, B].
using SumBands = void(const Array& input, const Bands& bands, const Array& weights,
                      const Array& out);

/// The greatest element of each window, and its flat position in [D, H, W]: [A, D, H, W] to
/// [A, D', H', W'], in float32, float64 or int64. The first of equals wins, and the last NaN.
/// No band is empty.
using MaxOfBands = void(const Array& input, const std::array<Bands, 3>& bands, const Array& out,
                        const Array& positions);

}  // namespace kernel

struct WindowKernels {
  kernel::Convolve* convolve_to_output;
  kernel::Convolve* convolve_to_input;
  kernel::Convolve* convolve_to_weight;
  kernel::SumBands* sum_bands;
  kernel::SumBands* sum_bands_transposed;
  kernel::MaxOfBands* max_of_bands;
};

}  // namespace crenel
