#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// The tensor itself if it has that dtype and format already.
Tensor to(const Tensor& input, DType dtype, MemoryFormat format = MemoryFormat::Preserve);
Tensor clone(const Tensor& input, MemoryFormat format = MemoryFormat::Preserve);

/// The tensor itself if it is contiguous. A jagged tensor with holes is not, and is packed.
Tensor contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::Contiguous);
bool is_contiguous(const Tensor& input, MemoryFormat format = MemoryFormat::Contiguous);

/// The same memory, with no derivative of any kind.
Tensor detach(const Tensor& input);

/// The order, outermost first, in which `format` lays out the dims of the values of `like`.
Dims dim_order(const Tensor& like, MemoryFormat format);

}  // namespace crenel
