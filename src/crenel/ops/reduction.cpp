#include "crenel/ops/reduction.h"

#include "crenel/kernels/segment_kernels.h"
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

struct Extreme final : AmongTies {
  Extreme(Reduce op, Dims dims) : AmongTies(std::move(dims)), op(op) {}
  const char* name() const override { return op == Reduce::max ? "amax" : "amin"; }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    in[1] ? backend.segments->reduce(op, in[0], in[1], out[0]) : backend.reduce(op, in[0], out[0]);
  }

  Tensors batch(const Batched& in) const override {
    if (in[1].defined()) return batch_by_folding(in, bit(1));
    return {call<Extreme>({in[0], {}}, op, prim::shifted(dims))};
  }

  Reduce op;
};

struct ArgExtreme final : Segmented<Constant> {
  explicit ArgExtreme(Reduce op) : op(op) {}
  const char* name() const override { return op == Reduce::max ? "argmax" : "argmin"; }
  Arrays infer(ArrayInputs in) const override {
    return {empty_per_segment(in[0], in[1], DType::Int64)};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    in[1] ? backend.segments->arg_reduce(op, in[0], in[1], out[0])
          : backend.arg_reduce(op, in[0], out[0].select(1, 0));
  }

  Reduce op;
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

void check_ordered(const Tensor& input) {
  CRENEL_CHECK(!is_complex(input.dtype()), RuntimeError,
               "complex numbers have no order. Use abs() first.");
}

Tensor flat_root(const Tensor& squares) {
  return lift_pointwise(
      {squares}, [](const Tensors& values) { return call<FlatRoot>(values, values[0].dtype()); });
}

Tensor extreme_of(Reduce op, const Tensor& values, const Groups& groups) {
  return call<Extreme>({values, groups.offsets}, op, groups.dims);
}

Tensor first_extreme(Reduce op, const Tensor& columns, const Groups& groups) {
  return call<ArgExtreme>({columns, groups.offsets}, op);
}

Array empty_per_segment(const Array& columns, const Array& offsets, DType dtype, int64_t count) {
  const int64_t segments = offsets ? offsets.size(0) - 1 : 1;
  return Array::empty(with_size(columns.shape(), 1, segments * count), dtype, columns.device());
}

Arrays AmongTies::infer(ArrayInputs in) const {
  if (in[1]) return {empty_per_segment(in[0], in[1], in[0].dtype())};
  return {
      Array::empty(prim::reduced_shape(in[0].shape(), dims, true), in[0].dtype(), in[0].device())};
}

// The number of ties can overflow a half, so whatever it divides is widened.
Tensors AmongTies::jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const {
  const Groups groups{dims, in[1]};
  const Tensor ties = ties_with(groups.spread(out[0], in[0]), in[0]);
  return {groups.sum(where(ties, tangents[0], 0), widened(out[0].dtype())) /
          groups.sum(ties, DType::Int64)};
}

Cotangents AmongTies::vjp(const Saved& saved, Tensors& cotangents) const {
  const Groups groups{dims, saved.input(1)};
  const Tensor input = saved.input(0);
  const Tensor ties = ties_with(groups.spread(saved.output(0), input), input);
  const Tensor total = prim::cast(cotangents[0], widened(cotangents[0].dtype()));
  return {where(ties, groups.spread(total / groups.sum(ties, DType::Int64), input), 0)};
}

}  // namespace crenel
