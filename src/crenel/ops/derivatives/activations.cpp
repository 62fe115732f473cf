// Activations, and the fused kernels of their first derivatives.
#include <numbers>

#include "crenel/ops/activations.h"
#include "crenel/ops/derivatives/rules.h"
#include "crenel/ops/pointwise.h"
#include "crenel/tensor/prim/arithmetic.h"

namespace crenel::rules {
namespace {

Tensor gelu_curvature(T x) {
  const double density_at_zero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return exp(square(x) * -0.5) * density_at_zero * (2 - square(x));
}

/// gelu_tanh(x) is x (1 + tanh u) / 2, with u = k (x + c x^3).
Tensor gelu_tanh_curvature(T x) {
  const double k = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const double c = 0.044715;
  const Tensor tanh_u = tanh(k * x * (1 + c * square(x)));
  const Tensor slope = k * (1 + 3 * c * square(x));
  return (1 - square(tanh_u)) * (slope + x * (3 * k * c * x - tanh_u * square(slope)));
}

/// sigmoid'(x), which does not cancel in either tail.
Tensor logistic_density(T x) { return sigmoid(x) * sigmoid(-x); }

Tensor silu_curvature(T x) { return logistic_density(x) * (2 - x * tanh(x / 2)); }

/// mish(x) is x tanh(s), with s = softplus(x).
Tensor mish_curvature(T x) {
  const Tensor s = -logsigmoid(-x);
  const Tensor gate_slope = 4 * logistic_density(2 * s) * sigmoid(x);
  return gate_slope * (2 + x * (sigmoid(-x) - 2 * tanh(s) * sigmoid(x)));
}

Tensor number(double value, T like) {
  return prim::constant(value, {}, like.dtype(), like.device());
}

Tensor keep_if_between(T t, T x, T low, T high) {
  return keep_if_gt(keep_if_gt(t, x, low), high, x);
}

/// Where `hardsigmoid` slopes.
Tensor keep_on_ramp(T t, T x) { return keep_if_between(t, x, number(-3, x), number(3, x)); }

Tensor keep_if_nonpositive(T t, T x) { return keep_if_ge(t, number(0, x), x); }

Tensor softplus_slope(T t, At at) {
  const Tensor scaled = at.x * at.y;
  return where(gt(scaled, at.z), t, t * sigmoid(scaled));
}

Tensor elu_backward_by_input(T t, At at) {
  return fused(Op::elu_backward, {keep_if_nonpositive(t * at.x, at.y), at.y, at.z});
}

/// Of the kernel `op`, which gives t f'(x), from f''.
template <Op op, Tensor (*kCurvature)(T)>
constexpr Partials kOfSlope = of(kFusedAtY<op>, chain(kXY, [](T t, At at) {
                                   return t * at.x * kCurvature(at.y);
                                 }));

}  // namespace

std::optional<Partials> of_activation(Op op) {
  // clang-format off
  switch (op) {
    case Op::tanh: return of(kFusedAtResult<Op::tanh_backward>);
    case Op::sigmoid: return of(kFusedAtResult<Op::sigmoid_backward>);
    case Op::relu: return of(kFusedAtResult<Op::relu_backward>);
    case Op::gelu: return of(kFusedAtX<Op::gelu_backward>);
    case Op::gelu_tanh: return of(kFusedAtX<Op::gelu_tanh_backward>);
    case Op::silu: return of(kFusedAtX<Op::silu_backward>);
    case Op::mish: return of(kFusedAtX<Op::mish_backward>);
    case Op::hardswish: return of(kFusedAtX<Op::hardswish_backward>);
    case Op::hardsigmoid: return of({kX, [](T t, At at) { return keep_on_ramp(t / 6, at.x); }});
    case Op::log_sigmoid: return of(chain(kX, [](T t, At at) { return t * sigmoid(-at.x); }));
    case Op::leaky_relu:
      return of({kXY, [](T t, At at) { return fused(Op::leaky_relu_backward, {t, at.x, at.y}); }},
                {kX, [](T t, At at) { return t * keep_if_nonpositive(at.x, at.x); }});

    // The parameters of these are always numbers.
    case Op::elu:
      return of({kXY, [](T t, At at) { return fused(Op::elu_backward, {t, at.x, at.y}); }});
    case Op::softplus: return of(chain(kInputs, softplus_slope));
    case Op::hardtanh:
      return of({kInputs, [](T t, At at) { return keep_if_between(t, at.x, at.y, at.z); }});

    case Op::relu_backward: return of(kFusedAtY<Op::relu_backward>);
    case Op::tanh_backward: return of(kFusedAtY<Op::tanh_backward>,
                                      {kXY, [](T t, At at) { return t * at.x * (-2 * at.y); }});
    case Op::sigmoid_backward:
      return of(kFusedAtY<Op::sigmoid_backward>,
                {kXY, [](T t, At at) { return t * at.x * (1 - 2 * at.y); }});
    case Op::gelu_backward: return kOfSlope<Op::gelu_backward, gelu_curvature>;
    case Op::gelu_tanh_backward: return kOfSlope<Op::gelu_tanh_backward, gelu_tanh_curvature>;
    case Op::silu_backward: return kOfSlope<Op::silu_backward, silu_curvature>;
    case Op::mish_backward: return kOfSlope<Op::mish_backward, mish_curvature>;
    case Op::hardswish_backward:
      return of(kFusedAtY<Op::hardswish_backward>,
                {kXY, [](T t, At at) { return keep_on_ramp(t * at.x / 3, at.y); }});
    case Op::elu_backward:
      return of(kFusedAtYZ<Op::elu_backward>, chain(kInputs, elu_backward_by_input));
    case Op::leaky_relu_backward:
      return of(kFusedAtYZ<Op::leaky_relu_backward>, {},
                {kXY, [](T t, At at) { return t * keep_if_nonpositive(at.x, at.y); }});
    default: return {};
  }
  // clang-format on
}

}  // namespace crenel::rules
