#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "crenel/tensor/tensor.h"

namespace crenel {

struct InterpolateOptions {
  // Give one of these two, with a value for each spatial dim or one for all.
  std::optional<Shape> size = {};
  std::optional<std::vector<double>> scale_factor = {};

  /// "nearest", "nearest-exact" or "area" for any rank; "linear" for 1; "bilinear", "bicubic" or
  /// "lanczos" for 2; "trilinear" for 3.
  std::string_view mode = "nearest";

  /// Whether the centres of the corner elements coincide, and not their outer edges.
  std::optional<bool> align_corners = {};

  /// Whether positions follow the ratio of the sizes, once rounded down, and not `scale_factor`.
  bool recompute_scale_factor = false;

  /// Widens the filter when shrinking, as Pillow does. For the modes of rank 2.
  bool antialias = false;
};

/// Resizes the 1 to 3 spatial dims of a floating or uint8 input [batch, channels, ...].
Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

}  // namespace crenel
