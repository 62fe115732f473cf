#pragma once

#include <string_view>
#include <variant>

#include "crenel/tensor/tensor.h"

// Convolutions over the last `rank` dims, 1 to 3, of an input [batch, channels, ...]. The batch dim
// may be left out. An option holds one size for each of those dims, or one for all.
namespace crenel {

struct ConvOptions {
  Shape stride{1};

  /// The zeros on each side, "valid" for none, or "same" for as many as keep the input's size.
  std::variant<Shape, std::string_view> padding = Shape{0};

  Shape dilation{1};
  int64_t groups = 1;
};

/// The weight is [output channels, input channels / groups, ...]. It is not flipped.
Tensor conv(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias = {},
            const ConvOptions& options = {});

struct ConvTransposeOptions {
  Shape stride{1};
  Shape padding{0};

  /// Lengthens the result at its end, to choose among the sizes that a stride maps to one.
  Shape output_padding{0};

  int64_t groups = 1;
  Shape dilation{1};
};

/// The transpose of `conv` as a map of its input. The weight is [input channels, output channels /
/// groups, ...].
Tensor conv_transpose(int64_t rank, const Tensor& input, const Tensor& weight,
                      const Tensor& bias = {}, const ConvTransposeOptions& options = {});

}  // namespace crenel
