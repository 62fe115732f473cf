#include "crenel/ops/reduction.h"

#include "crenel/ops/lift/lift.h"
#include "crenel/ops/pointwise.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/elementwise.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

struct FlatRoot final : prim::Elementwise {
  explicit FlatRoot(DType dtype) : Elementwise(PointwiseOp::sqrt, compute_dtype(dtype), dtype) {}
  const char* name() const override { return "sqrt"; }
  Reads reads(Mask /*needed*/) const override { return {.outputs = kAll}; }

  Tensors jvp(const Tensors& /*in*/, const Tensors& out, const Tensors& tangents) const override {
    return {scaled(tangents[0], out[0])};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    return {scaled(cotangents[0], saved.output(0))};
  }

  static Tensor scaled(const Tensor& t, const Tensor& root) {
    const Tensor at_zero = eq(root, 0);
    return where(at_zero, 0, t / where(at_zero, 1, 2 * root));
  }
};

/// A NaN among the input is always the one chosen, and equals nothing.
Tensor ties_with(const Tensor& chosen, const Tensor& input) {
  return logical_or(eq(input, chosen), isnan(input));
}

}  // namespace

Dims dims_to_reduce(const Tensor& input, const Dims& dims) {
  const Dims wrapped = wrap_dims(dims, input.dim());
  return wrapped.empty() || input.dim() == 0 ? all_dims(input.dim()) : wrapped;
}

Tensor as_columns(const Tensor& values, const Dims& dims) {
  const Shape shape = values.shape();
  const int64_t first = shape.empty() ? 0 : dims[0];
  const int64_t end = shape.empty() ? 0 : first + dims.size();
  return prim::reshape(values, {numel(shape.slice(0, first)), numel(shape.slice(first, end)),
                                numel(shape.slice(end))});
}

void check_ordered(const Tensor& input) {
  CRENEL_CHECK(!is_complex(input.dtype()), RuntimeError,
               "complex numbers have no order. Use abs() first.");
}

void check_not_empty(const Tensor& values, const Dims& dims) {
  for (const int64_t dim : dims) {
    CRENEL_CHECK(values.size(dim) > 0, IndexError, "there is no element to choose along dim ", dim,
                 " of shape ", values.shape(), ", which is empty.");
  }
}

Tensor flat_root(const Tensor& squares) {
  return lift_pointwise(
      {squares}, [](const Tensors& values) { return call<FlatRoot>(values, values[0].dtype()); });
}

Arrays AmongTies::infer(ArrayInputs in) const {
  return {
      Array::empty(prim::reduced_shape(in[0].shape(), dims, true), in[0].dtype(), in[0].device())};
}

// The number of ties can overflow a half, so whatever it divides is widened.
Tensors AmongTies::jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const {
  const Tensor ties = ties_with(out[0], in[0]);
  return {prim::sum(where(ties, tangents[0], 0), dims, true, widened(out[0].dtype())) /
          prim::sum(ties, dims, true, DType::Int64)};
}

Cotangents AmongTies::vjp(const Saved& saved, Tensors& cotangents) const {
  const Tensor ties = ties_with(saved.output(0), saved.input(0));
  const Tensor total = prim::cast(cotangents[0], widened(cotangents[0].dtype()));
  return {where(ties, total / prim::sum(ties, dims, true, DType::Int64), 0)};
}

}  // namespace crenel
