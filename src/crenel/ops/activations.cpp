#include "crenel/ops/activations.h"

#include "crenel/core/limits.h"
#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/moves.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/views.h"

namespace crenel {
namespace {

Tensor apply_real(PointwiseOp op, const char* name, const Operands& operands, const Into& into) {
  return pointwise({op, name, PointwiseRow::Result::Same, PointwiseRow::Accepts::Reals}, operands,
                   into);
}

/// The first operand is the input, and the others are its parameters.
Tensor activate(PointwiseOp op, const char* name, const Operands& operands, const Into& into = {}) {
  const OpScope scope(name);
  check_floating("the input", operands[0].tensor().dtype());
  return apply_real(op, name, operands, into);
}

Scalar as_bound(const Scalar& bound, DType dtype) {
  if (!is_integer(dtype)) return bound;
  const auto [min, max] = integer_limits(dtype);
  const int64_t whole = bound.to_int();
  CRENEL_CHECK(whole >= min && whole <= max, RuntimeError, "the bound ", bound, " does not fit in ",
               dtype, ".");
  return whole;
}

/// Half 0 or 1 of `dim`; for the ragged dim, of each component.
Tensor half_of(const Tensor& input, int64_t dim, int64_t which) {
  const int64_t size = input.size(dim);
  if (size == kRagged) {
    return view_within(input, [&](int64_t i, int64_t length) {
      CRENEL_CHECK(length % 2 == 0, RuntimeError, "component ", i,
                   " must have an even length, not ", length, ".");
      return Region{dim, which * length / 2, length / 2};
    });
  }
  CRENEL_CHECK(size % 2 == 0, RuntimeError, "dim ", dim, " must have an even size, not ", size,
               ".");
  return narrow(input, dim, which * size / 2, size / 2);
}

}  // namespace

Tensor silu(const Tensor& input, const Into& into) {
  if (!is_complex(input.dtype())) return activate(PointwiseOp::silu, "silu", {input}, into);
  const OpScope op("silu");
  return compute_into(into, [&] { return input * sigmoid(input); });
}

Tensor mish(const Tensor& input, const Into& into) {
  return activate(PointwiseOp::mish, "mish", {input}, into);
}

Tensor elu(const Tensor& input, double alpha, const Into& into) {
  return activate(PointwiseOp::elu, "elu", {input, alpha}, into);
}

Tensor selu(const Tensor& input, const Into& into) {
  const OpScope op("selu");
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return compute_into(into, [&] {
    return to(elu(to(input, widened(input.dtype())), kAlpha) * kScale, input.dtype());
  });
}

Tensor leaky_relu(const Tensor& input, double negative_slope, const Into& into) {
  return activate(PointwiseOp::leaky_relu, "leaky_relu", {input, negative_slope}, into);
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  const OpScope op("prelu");
  check_dense("the weight", weight);
  check_same_dtype("the weight", weight, input);
  const int64_t slopes = weight.numel();
  CRENEL_CHECK(weight.dim() <= 1 && (slopes == 1 || (input.dim() > 1 && slopes == input.size(1))),
               RuntimeError, "a weight of shape ", weight.shape(), " must hold one slope, or be a ",
               "vector with one for each entry of dim 1 of the input, of shape ", input.shape(),
               ".");
  Shape shape;
  if (slopes != 1) {
    for (int64_t d = 1; d < input.dim(); ++d) shape.push_back(d == 1 ? slopes : 1);
  }
  return activate(PointwiseOp::leaky_relu, "prelu", {input, reshape(weight, shape)});
}

Tensor softplus(const Tensor& input, double beta, double threshold) {
  return activate(PointwiseOp::softplus, "softplus", {input, beta, threshold});
}

Tensor logsigmoid(const Tensor& input) {
  return activate(PointwiseOp::log_sigmoid, "logsigmoid", {input});
}

Tensor hardtanh(const Tensor& input, const Scalar& min_val, const Scalar& max_val,
                const Into& into) {
  const OpScope op("hardtanh");
  const DType dtype = input.dtype();
  CRENEL_CHECK(dtype != DType::Bool, RuntimeError,
               "bool tensors are not supported. Convert them with float().");
  CRENEL_CHECK(!(min_val.real() > max_val.real()), ValueError, "min_val ", min_val,
               " is above max_val ", max_val, ".");
  return apply_real(PointwiseOp::hardtanh, "hardtanh",
                    {input, as_bound(min_val, dtype), as_bound(max_val, dtype)}, into);
}

Tensor relu6(const Tensor& input, const Into& into) {
  const OpScope op("relu6");
  return hardtanh(input, 0, 6, into);
}

Tensor hardsigmoid(const Tensor& input, const Into& into) {
  return activate(PointwiseOp::hardsigmoid, "hardsigmoid", {input}, into);
}

Tensor hardswish(const Tensor& input, const Into& into) {
  return activate(PointwiseOp::hardswish, "hardswish", {input}, into);
}

Tensor glu(const Tensor& input, int64_t dim) {
  const OpScope op("glu");
  check_floating("the input", input.dtype());
  CRENEL_CHECK(input.dim() > 0, RuntimeError, "a 0-dim tensor has no halves.");
  dim = wrap_dim(dim, input.dim());
  CRENEL_CHECK(dim != 0 || !input.is_jagged(), RuntimeError,
               "the components of a jagged tensor of shape ", input.shape(),
               " cannot gate each other, because they differ in length.");
  const Tensor wide = to(input, widened(input.dtype()));
  return to(half_of(wide, dim, 0) * sigmoid(half_of(wide, dim, 1)), input.dtype());
}

}  // namespace crenel
