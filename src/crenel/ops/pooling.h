#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Pooling over the last `rank` dims, 1 to 3, of an input [batch, channels, ...]. The batch dim may
// be left out. An option holds one size for each of those dims, or one for all.
namespace crenel {

struct PoolOptions {
  Shape kernel_size;

  /// None stands for the kernel's size.
  Shape stride = {};

  /// On each side; at most half the kernel.
  Shape padding{0};

  /// Whether a last window may overhang the padding, if it starts before the input ends.
  bool ceil_mode = false;
};

/// The first of equal elements wins, and takes the whole gradient. NaN propagates.
struct Pooled {
  Tensor values;
  Tensor indices;  // In the flattened spatial dims of the input.
};

Pooled max_pool(int64_t rank, const Tensor& input, const PoolOptions& options,
                const Shape& dilation = {1});

/// The mean of int64 elements is cut toward zero.
Tensor avg_pool(int64_t rank, const Tensor& input, const PoolOptions& options,
                bool count_include_pad = true, std::optional<int64_t> divisor_override = {});

// Output i of m pools the inputs from floor(i * n / m) up to ceil((i + 1) * n / m).
Pooled adaptive_max_pool(int64_t rank, const Tensor& input, const Shape& output_size);
Tensor adaptive_avg_pool(int64_t rank, const Tensor& input, const Shape& output_size);

}  // namespace crenel
