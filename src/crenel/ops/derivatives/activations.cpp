// Activations, and the fused kernels of their first derivatives.
#include <numbers>

#include "crenel/ops/derivatives/rules.h"
#include "crenel/ops/pointwise.h"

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

    case Op::relu_backward: return of(kFusedAtY<Op::relu_backward>);
    case Op::tanh_backward: return of(kFusedAtY<Op::tanh_backward>,
                                      {kXY, [](T t, At at) { return t * at.x * (-2 * at.y); }});
    case Op::sigmoid_backward:
      return of(kFusedAtY<Op::sigmoid_backward>,
                {kXY, [](T t, At at) { return t * at.x * (1 - 2 * at.y); }});
    case Op::gelu_backward: return kOfSlope<Op::gelu_backward, gelu_curvature>;
    case Op::gelu_tanh_backward: return kOfSlope<Op::gelu_tanh_backward, gelu_tanh_curvature>;
    default: return {};
  }
  // clang-format on
}

}  // namespace crenel::rules
