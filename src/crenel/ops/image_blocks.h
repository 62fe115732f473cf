#pragma once

#include "crenel/tensor/tensor.h"

// Moves blocks of an image [batch, channels, height, width] into its channels, and back.
namespace crenel {

/// Each option holds a size for the height and one for the width, or one for both.
struct BlockOptions {
  Shape kernel_size;
  Shape dilation{1};
  Shape padding{0};
  Shape stride{1};
};

/// A column for each window: [batch, channels * taps, windows]. The batch dim may be left out.
/// This is PyTorch's `nn.functional.unfold`.
Tensor unfold_blocks(const Tensor& input, const BlockOptions& options);

/// Its transpose, which sums where windows overlap.
Tensor fold_blocks(const Tensor& input, const Shape& output_size, const BlockOptions& options);

/// [..., C * r * r, H, W] to [..., C, H * r, W * r], and back.
Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor);

}  // namespace crenel
