#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Makes `tensor` use the memory of `data`, unseen by any graph. Older views keep the old memory.
/// A leaf may change its dtype in this way, or its shape, which drops its gradient.
void set_data(const Tensor& tensor, const Tensor& data);

/// Cuts `tensor` itself off from its derivatives.
void detach_(const Tensor& tensor);

}  // namespace crenel
