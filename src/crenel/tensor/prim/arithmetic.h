#pragma once

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

namespace crenel::prim {

Tensor constant(const Scalar& value, const Shape& shape, DType dtype, Device device);

/// Dense and plain, shaped like the values of `like`.
Tensor zeros_like(const Tensor& like);

/// A new tensor with its dims laid out in `order`, outermost first.
Tensor copy(const Tensor& input, DType dtype, const Dims& order);
Tensor clone(const Tensor& input);

/// The input itself if it has that dtype.
Tensor cast(Tensor input, DType dtype);

/// Accumulates in, and gives, `dtype`. No dims means no reduction.
Tensor sum(const Tensor& input, const Dims& dims, bool keepdim, DType dtype);

/// The transpose of broadcasting.
Tensor sum_to(Tensor input, const Shape& shape);

/// Both have one dtype.
Tensor add(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b);

/// total += term, below all levels.
void add_bytes(const Array& total, const Array& term);

/// `shape` with the reduced dims set to 1 or dropped.
Shape reduced_shape(const Shape& shape, const Dims& dims, bool keepdim);

}  // namespace crenel::prim
