#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Makes `tensor` use the memory of `data`, unseen by any graph. Older views keep the old memory.
/// A leaf may change its shape or dtype in this way, and then loses its gradient and its hooks.
void set_data(const Tensor& tensor, const Tensor& data);

}  // namespace crenel
