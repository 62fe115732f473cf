#pragma once

#include <string_view>

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// `widths` holds what to add before and after the last dim, then the one before it, and so on. A
/// negative width cuts. The mode is "constant", which alone takes a `value`, "reflect", "replicate"
/// or "circular"; those pad the 1 to 3 spatial dims of [batch, channels, ...] or [channels, ...].
Tensor pad(const Tensor& input, const Shape& widths, std::string_view mode = "constant",
           const Scalar& value = 0);

}  // namespace crenel
