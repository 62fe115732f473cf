#include "crenel/ops/elementwise_loss.h"

#include "crenel/ops/activations.h"
#include "crenel/ops/checks.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/loss_reduction.h"
#include "crenel/ops/value_checks.h"
#include "crenel/tensor/primitive.h"

namespace crenel {
namespace {

/// (the logarithms of probabilities, the probabilities) to the former, with the slope of a
/// logarithm but capped.
struct CappedLogSlope final : Primitive {
  const char* name() const override { return "binary_cross_entropy"; }
  Arrays infer(ArrayInputs in) const override { return {in[0]}; }
  void run(const Backend& /*backend*/, ArrayInputs /*in*/, const Arrays& /*out*/) const override {}
  Reads reads(Mask /*needed*/) const override { return {.inputs = bit(1)}; }

  Tensors jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const override {
    return {times_slope(tangents[1], in[1])};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    return {Tensor(), times_slope(cotangents[0], saved.input(1))};
  }

  Tensors batch(const Batched& in) const override { return reapply(in.tensors); }

  static Tensor times_slope(const Tensor& t, const Tensor& p) { return t / clamp_min(p, 1e-12); }
};

/// An input and its target, in the dtype that their losses are computed in.
struct Comparison {
  Comparison(const Tensor& given_input, const Tensor& given_target, bool takes_complex = false)
      : dtype(result_type({given_input, given_target})) {
    (takes_complex ? check_inexact : check_floating)("the input or the target", dtype);
    input = to(given_input, widened(dtype));
    target = to(given_target, widened(dtype));
  }

  Tensor errors() const { return input - target; }

  /// `weight` is optional.
  Tensor weighted(const char* what, const Tensor& losses, const Tensor& weight) const {
    if (!weight.defined()) return losses;
    CRENEL_CHECK(broadcasts_to(weight.shape(), losses.shape()), RuntimeError, what, " has shape ",
                 weight.shape(), ", which does not broadcast to ", losses.shape(), ".");
    CRENEL_CHECK(!is_complex(weight.dtype()), RuntimeError, what, " must be real, not ",
                 weight.dtype(), ".");
    return losses * to(weight, losses.dtype());
  }

  Tensor reduce(const Tensor& losses, std::string_view reduction, const Tensor& weight = {},
                bool weighted_mean = false) const {
    const auto count = [&]() -> Operand {
      if (!weighted_mean || !weight.defined()) return losses.numel();
      return sum(ones_like(losses) * to(weight, losses.dtype()));
    };
    return to(reduce_losses(weighted("the weight", losses, weight), reduction, count),
              real_dtype(dtype));
  }

  DType dtype;
  Tensor input;
  Tensor target;
};

/// No branch is selected, so an infinite error has the slope `delta` and not NaN.
Tensor huber_of(const Tensor& errors, double delta) {
  const Tensor slopes = clamp(errors, -delta, delta);
  return slopes * add(errors, slopes, -0.5);
}

void check_same_shape(const Tensor& input, const Tensor& target) {
  CRENEL_CHECK(input.shape() == target.shape(), ValueError, "the target has shape ", target.shape(),
               ", but the input has ", input.shape(), ".");
}

/// `logs` are those of `probabilities`, but computed without derivatives.
Tensor floored(const Tensor& logs, const Tensor& probabilities) {
  return lift_pointwise({clamp_min(logs, -100), probabilities},
                        [](const Tensors& values) { return call<CappedLogSlope>(values); });
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
                const Tensor& weight) {
  const OpScope op("mse_loss");
  const Comparison pair(input, target);
  return pair.reduce(square(pair.errors()), reduction, weight, /*weighted_mean=*/true);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
               const Tensor& weight) {
  const OpScope op("l1_loss");
  const Comparison pair(input, target, /*takes_complex=*/true);
  return pair.reduce(abs(pair.errors()), reduction, weight, /*weighted_mean=*/true);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
                  double delta, const Tensor& weight) {
  const OpScope op("huber_loss");
  CRENEL_CHECK(delta > 0, RuntimeError, "delta must be positive, not ", delta, ".");
  const Comparison pair(input, target);
  return pair.reduce(huber_of(pair.errors(), delta), reduction, weight);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction,
                      double beta) {
  const OpScope op("smooth_l1_loss");
  CRENEL_CHECK(beta >= 0, RuntimeError, "beta may not be negative, but is ", beta, ".");
  const Comparison pair(input, target);
  return pair.reduce(beta == 0 ? abs(pair.errors()) : huber_of(pair.errors(), beta) / beta,
                     reduction);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                            std::string_view reduction) {
  const OpScope op("binary_cross_entropy");
  check_same_shape(input, target);
  const Comparison pair(input, target);
  CRENEL_CHECK(all_within(pair.input, 0, 1), RuntimeError,
               "every input must be from 0 to 1. For logits, use ",
               "binary_cross_entropy_with_logits().");
  CRENEL_CHECK(all_within(pair.target, 0, 1), RuntimeError, "every target must be from 0 to 1.");
  const Tensor log_yes = floored(log(detach(pair.input)), pair.input);
  const Tensor log_no = floored(log1p(-detach(pair.input)), 1 - pair.input);
  return pair.reduce((pair.target - 1) * log_no - pair.target * log_yes, reduction, weight);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const Tensor& weight, std::string_view reduction,
                                        const Tensor& pos_weight) {
  const OpScope op("binary_cross_entropy_with_logits");
  check_same_shape(input, target);
  const Comparison pair(input, target);
  // Two logarithms: deriving one from the other would cancel a small loss away.
  const Tensor yes = pair.weighted("pos_weight", pair.target * logsigmoid(pair.input), pos_weight);
  return pair.reduce((pair.target - 1) * logsigmoid(-pair.input) - yes, reduction, weight);
}

Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction,
              bool log_target) {
  const OpScope op("kl_div");
  const Comparison pair(input, target);
  const Tensor losses = log_target ? exp(pair.target) * (pair.target - pair.input)
                                   : xlogy(pair.target, pair.target) - pair.target * pair.input;
  if (reduction != "batchmean") return pair.reduce(losses, reduction);
  return to(sum(losses) / (input.dim() == 0 ? 1 : input.size(0)), pair.dtype);
}

}  // namespace crenel
