#include "crenel/ops/normalization.h"

#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/normalized_shape.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/tensor/fused.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

Tensor scale_and_shift(Tensor rows, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) rows = rows * weight;
  return bias.defined() ? rows + bias : rows;
}

/// (rows, optional weight, optional bias) to (result, statistics).
struct LayerNorm final : Fused {
  explicit LayerNorm(double eps) : eps(eps) {}
  const char* name() const override { return "layer_norm"; }
  Mask differentiable() const override { return bit(0); }
  Reads reads(Mask /*needed*/) const override {
    return {.inputs = bit(0) | bit(1), .outputs = bit(1)};
  }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[0].shape(), in[0].dtype(), in[0].device()),
            Array::empty({in[0].size(0), 2}, compute_dtype(in[0].dtype()), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.layer_norm(in[0], in[1], in[2], eps, out[0], out[1]);
  }

  Tensors composite(const Tensors& in) const override {
    const Tensor normalised = standardized(to(in[0], widened(in[0].dtype())), {1}, eps);
    return {to(scale_and_shift(normalised, in[1], in[2]), in[0].dtype())};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override;

  Tensors batch(const Batched& in) const override {
    const bool shared = in.only(0);
    Tensors out = reapply({in.folded(0), shared ? in[1] : Tensor(), shared ? in[2] : Tensor()});
    for (Tensor& output : out) output = in.unfolded(output, in.shape(0)[0]);
    const auto aligned = [&](int64_t i) {
      return in.is_batched(i) ? prim::align_samples(in[i], 2) : in[i];
    };
    if (!shared) out[0] = scale_and_shift(out[0], aligned(1), aligned(2));
    return out;
  }

  double eps;
};

/// (cotangent, rows, optional weight, statistics) to the gradients of rows, weight and bias.
struct LayerNormBackward final : Fused {
  explicit LayerNormBackward(double eps) : eps(eps) {}
  const char* name() const override { return "layer_norm_backward"; }

  Arrays infer(ArrayInputs in) const override {
    const auto empty = [&](const Shape& shape) {
      return Array::empty(shape, in[1].dtype(), in[1].device());
    };
    return {empty(in[1].shape()), empty({in[1].size(1)}), empty({in[1].size(1)})};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.layer_norm_backward(in[0], in[1], in[2], in[3], out[0], out[1], out[2]);
  }

  Tensors composite(const Tensors& in) const override {
    const Tensor ones = prim::constant(1, {in[1].size(1)}, in[1].dtype(), in[1].device());
    return composite_gradients(LayerNorm(eps), {in[1], in[2].defined() ? in[2] : ones, ones}, kAll,
                               {in[0]});
  }

  // The rows fold, but the kernel would sum the parameters' gradients over all samples.
  Tensors batch(const Batched& in) const override {
    const Tensor cotangent = in.expanded(0);
    const Tensor weight = in.is_batched(2) ? prim::align_samples(in[2], 2) : in[2];
    const Tensor rows = in.folded(1);
    const Tensor weighted = prim::reshape(scale_and_shift(cotangent, weight, {}), rows.shape());
    const int64_t count = in.shape(1)[0];
    const Tensor normalised = in.unfolded(call<LayerNorm>({rows, {}, {}}, eps), count);
    return {in.unfolded(reapply({weighted, rows, {}, in.folded(3)})[0], count),
            sum(cotangent * normalised, {1}), sum(cotangent, {1})};
  }

  double eps;
};

Cotangents LayerNorm::vjp(const Saved& saved, Tensors& cotangents) const {
  const Tensors grads = apply(make_ref<LayerNormBackward>(eps),
                              {cotangents[0], saved.input(0), saved.input(1), saved.output(1)});
  return {grads.begin(), grads.end()};
}

}  // namespace

Tensor standardized(const Tensor& input, const Dims& dims, double eps) {
  const Tensor centred = input - mean(input, dims, true);
  return centred * rsqrt(mean(square(centred), dims, true) + eps);
}

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const OpScope op("layer_norm");
  check_floating("the input", input.dtype());
  check_normalized_shape(input, normalized_shape);
  if (contains(normalized_shape, kRagged)) {
    CRENEL_CHECK(!weight.defined() && !bias.defined(), RuntimeError,
                 "no weight or bias has the ragged shape ", normalized_shape,
                 ". Multiply and add them afterwards.");
    const Dims dims = all_dims(input.dim()).slice(input.dim() - normalized_shape.size());
    return to(standardized(to(input, widened(input.dtype())), dims, eps), input.dtype());
  }
  const int64_t width = checked_numel(normalized_shape);

  // float32 parameters may normalise a half input.
  const Tensor& parameter = weight.defined() ? weight : bias;
  const bool mixed = parameter.defined() && parameter.dtype() == widened(input.dtype());
  const Tensor source = mixed ? to(input, parameter.dtype()) : input;
  const auto flat = [&](const char* what, const Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    check_parameter_shape(what, tensor, normalized_shape);
    check_same_dtype(what, tensor, source);
    return prim::reshape(tensor, {width});
  };
  return lift_trailing(source, normalized_shape.size(), [&](const Tensor& values) {
    const int64_t count = numel(values.shape().slice(0, values.dim() - normalized_shape.size()));
    const Tensors operands{prim::reshape(values, {count, width}), flat("the weight", weight),
                           flat("the bias", bias)};
    return to(prim::reshape(call<LayerNorm>(operands, eps), values.shape()), input.dtype());
  });
}

}  // namespace crenel
