#pragma once

#include <cstdint>

namespace crenel {

/// The functions that `Backend::pointwise` maps over arrays. Each is PyTorch's op of that name,
/// unless a comment gives its formula.
enum class PointwiseOp : uint8_t {
#define CRENEL_UNARY(name, ...) name,
#define CRENEL_BINARY(name, ...) name,
#include "crenel/core/op_table.def"

  // Those with a signature of their own, which therefore have no row.
  add,
  sub,
  add_scaled,    // (a, b, scale): a + b * scale
  trunc_divide,  // div(rounding_mode="trunc")
  pow,
  lerp,
  where,  // (condition, a, b)
  gelu,
  gelu_tanh,

  // A tangent times a derivative, in one pass.
  relu_backward,       // (t, y): y <= 0 ? 0 : t
  tanh_backward,       // (t, y): t * (1 - y * y), never conjugated
  sigmoid_backward,    // (t, y): t * y * (1 - y), never conjugated
  gelu_backward,       // (t, x): t * gelu'(x)
  gelu_tanh_backward,  // (t, x)
};

}  // namespace crenel
