#include "crenel/ops/softmax.h"

#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/tensor/fused.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

Tensor row_sums(const Tensor& rows) { return sum(rows, {1}, true); }

/// (cotangent, result). The result is a true output with its own derivative, so the definition
/// may read it.
struct SoftmaxBackward final : Fused {
  explicit SoftmaxBackward(bool log) : log(log) {}
  const char* name() const override { return "softmax_backward"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[1].shape(), in[1].dtype(), in[1].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.softmax_backward(log, in[0], in[1], out[0]);
  }

  Tensors composite(const Tensors& in) const override {
    const Tensor& cotangent = in[0];
    const Tensor& result = in[1];
    return {log ? cotangent - exp(result) * row_sums(cotangent)
                : result * (cotangent - row_sums(cotangent * result))};
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  bool log;
};

/// Over each row of a matrix.
struct Softmax final : Primitive {
  explicit Softmax(bool log) : log(log) {}
  const char* name() const override { return log ? "log_softmax" : "softmax"; }
  Reads reads(Mask /*needed*/) const override { return {.outputs = kAll}; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[0].shape(), in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.softmax(log, in[0], out[0]);
  }

  Tensors jvp(const Tensors& /*in*/, const Tensors& out, const Tensors& tangents) const override {
    if (log) return {tangents[0] - row_sums(exp(out[0]) * tangents[0])};
    return {call<SoftmaxBackward>({tangents[0], out[0]}, false)};  // Its Jacobian is symmetric.
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    return {call<SoftmaxBackward>({cotangents[0], saved.output(0)}, log)};
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  bool log;
};

Tensor softmax_along(const Tensor& input, int64_t dim, std::optional<DType> dtype, bool log) {
  dim = wrap_dim(dim, input.dim());
  check_floating(dtype ? "dtype" : "the input", dtype.value_or(input.dtype()));
  return lift_along(
      to(input, dtype.value_or(input.dtype())), dim, [&](const Tensor& values, int64_t along) {
        const int64_t last = values.dim() - 1;
        const Tensor moved = prim::movedim(values, along, last);
        const Shape rows =
            last < 0 ? Shape{1, 1} : Shape{numel(moved.shape().slice(0, last)), moved.size(last)};
        const Tensor result =
            prim::reshape(call<Softmax>({prim::reshape(moved, rows)}, log), moved.shape());
        return contiguous(prim::movedim(result, last, along));
      });
}

}  // namespace

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const OpScope op("softmax");
  return softmax_along(input, dim, dtype, /*log=*/false);
}

Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  const OpScope op("log_softmax");
  return softmax_along(input, dim, dtype, /*log=*/true);
}

}  // namespace crenel
