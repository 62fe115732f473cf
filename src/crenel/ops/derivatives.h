#pragma once

#include <array>

#include "crenel/tensor/primitive.h"

namespace crenel {

/// Where a pointwise derivative is taken. Only what the `Partial` reads is defined.
struct Point {
  Tensor x;
  Tensor y;
  Tensor z;
  Tensor result;
};

/// The derivative of a pointwise op with respect to one operand.
struct Partial {
  using Rule = Tensor (*)(const Tensor& t, const Point& at);

  Reads reads;

  /// The tangent `t` times the derivative. Reverse mode conjugates it. A null rule, or an
  /// undefined result, stands for zero.
  Rule scale = nullptr;

  /// The reverse rule of an op that is not holomorphic.
  Rule pull_back = nullptr;

  /// Whether the rules get half tensors in float32, as a chain of several ops needs.
  bool widens = false;
};

using Partials = std::array<Partial, 3>;

Partials partials_of(PointwiseOp op);

/// Applies the primitive to dense tensors that have been promoted to `dtype`.
Tensor apply_pointwise(PointwiseOp op, const char* name, const Tensors& inputs, DType dtype,
                       DType result);

/// The conjugate, or the tensor itself if it is real.
Tensor conjugate(const Tensor& tensor);

}  // namespace crenel
