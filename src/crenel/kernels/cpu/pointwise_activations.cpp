// The float32 and float64 formulas of the activations and their slopes, for each instruction set.
#include "crenel/kernels/cpu/pointwise_loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/pointwise_activations.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/pointwise_vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

/// f(x) for an f with f(x) + f(-x) = 1, from f(-|x|), which is small and so can be accurate.
template <class D, class V>
HWY_INLINE V mirrored(D d, V x, V on_the_left) {
  return hn::IfNegativeThenElse(x, on_the_left, splat(d, 1) - on_the_left);
}

/// The relative error is at most about (10 + x^2) epsilon, until the result underflows.
template <class D, class V>
HWY_INLINE V gelu(D d, V x) {
  const V a = at_most(hn::Abs(x), splat(d, kBellEnd<D>));
  return x * mirrored(d, x, bell(d, a) * tail_over_bell(d, a));
}

template <class D, class V>
HWY_INLINE V gelu_slope(D d, V x) {
  const V a = at_most(hn::Abs(x), splat(d, kBellEnd<D>));
  const V peak_density = splat(d, std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return mirrored(d, x, bell(d, a) * hn::NegMulAdd(hn::Abs(x), peak_density, tail_over_bell(d, a)));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel. Here 2 u = kLinear x + kCubic x^3.
constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = 0.044715 * kLinear;

template <class D, class V>
HWY_INLINE V gelu_tanh_gate(D d, V x) {
  return sigmoid(d, x * polynomial(d, x * x, kLinear, kCubic));
}

template <class D, class V>
HWY_INLINE V gelu_tanh_slope(D d, V x) {
  const V gate = gelu_tanh_gate(d, hn::Neg(hn::Abs(x)));
  const V inner_slope = polynomial(d, x * x, kLinear, 3 * kCubic);
  return mirrored(d, x, hn::NegMulAdd(hn::Abs(x) * gate * (splat(d, 1) - gate), inner_slope, gate));
}

/// Left of this every gate is 0. A factor x stops here, so that -inf gives the limit and not NaN.
constexpr double kClosed = -1000;

template <class D, class V>
HWY_INLINE V silu(D d, V x) {
  const V decay = exp_nonpositive(d, hn::Neg(hn::Abs(x)));
  const V numerator = hn::IfNegativeThenElse(x, at_least(x, splat(d, kClosed)) * decay, x);
  return numerator / (splat(d, 1) + decay);
}

template <class D, class V>
HWY_INLINE V silu_slope(D d, V x) {
  const V left = at_least(hn::Neg(hn::Abs(x)), splat(d, kClosed));
  const V decay = exp_nonpositive(d, left);
  const V complement = splat(d, 1) / (splat(d, 1) + decay);
  return mirrored(d, x, decay * complement * hn::MulAdd(left, complement, splat(d, 1)));
}

// With e = exp(x) and n = e (e + 2), mish's gate tanh(log(1 + e)) is n / (n + 2). Right of this it
// is 1 in a double, and n^2 still fits in a float.
constexpr double kMishOpen = 21;

template <class D, class V>
HWY_INLINE V mish(D d, V x) {
  const V e = exp(d, at_most(x, splat(d, kMishOpen)));
  const V n = e * (e + splat(d, 2));
  return at_least(x, splat(d, kClosed)) * (n / (n + splat(d, 2)));
}

template <class D, class V>
HWY_INLINE V mish_slope(D d, V unbounded) {
  const V x = at_least(at_most(unbounded, splat(d, kMishOpen)), splat(d, kClosed));
  const V e = exp(d, x);
  const V n = e * (e + splat(d, 2));
  const V inverse = splat(d, 1) / (n + splat(d, 2));
  return hn::MulAdd(splat(d, 4) * x * hn::MulAdd(e, e, e), inverse, n) * inverse;
}

/// log(1 + exp(x)).
template <class D, class V>
HWY_INLINE V softplus(D d, V x) {
  return at_least(x, hn::Zero(d)) + log1p(d, exp(d, hn::Neg(hn::Abs(x))));
}

template <class D, class V>
HWY_INLINE V hardsigmoid(D d, V x) {
  return at_most(at_least(x + splat(d, 3), hn::Zero(d)), splat(d, 6)) / splat(d, 6);
}

template <class D, class V>
HWY_INLINE V hardswish_backward(D d, V t, V x) {
  const V inside = t * hn::MulAdd(x, splat(d, 1.0 / 3), splat(d, 0.5));
  return hn::IfThenZeroElse(x <= splat(d, -3), hn::IfThenElse(x >= splat(d, 3), t, inside));
}

template <class D, class V>
HWY_INLINE V if_positive(D d, V x, V then, V otherwise) {
  return hn::IfThenElse(x > hn::Zero(d), then, otherwise);
}

PointwiseLoop find_loop(PointwiseOp op, DType compute) {
  switch (op) {
    UNARY(tanh, kHeavy, tanh(d, x));
    UNARY(sigmoid, kHeavy, sigmoid(d, x));
    UNARY(relu, kLight, at_least(x, hn::Zero(d)));
    UNARY(gelu, kHeavy, gelu(d, x));
    UNARY(gelu_tanh, kHeavy, x * gelu_tanh_gate(d, x));
    UNARY(silu, kHeavy, silu(d, x));
    UNARY(mish, kHeavy, mish(d, x));
    UNARY(log_sigmoid, kHeavy, hn::Neg(softplus(d, hn::Neg(x))));
    UNARY(hardsigmoid, kLight, hardsigmoid(d, x));
    UNARY(hardswish, kLight, at_least(x, splat(d, -3)) * hardsigmoid(d, x));
    BINARY(elu, kHeavy, if_positive(d, a, a, b * expm1(d, a)));
    BINARY(leaky_relu, kLight, if_positive(d, a, a, a * b));
    TERNARY(softplus, kHeavy, hn::IfThenElse(a * b > c, a, softplus(d, a * b) / b));

    BINARY(relu_backward, kLight, hn::IfThenZeroElse(b <= hn::Zero(d), a));
    BINARY(tanh_backward, kLight, a * hn::NegMulAdd(b, b, splat(d, 1)));
    BINARY(sigmoid_backward, kLight, a * (splat(d, 1) - b) * b);
    BINARY(gelu_backward, kHeavy, a * gelu_slope(d, b));
    BINARY(gelu_tanh_backward, kHeavy, a * gelu_tanh_slope(d, b));
    BINARY(silu_backward, kHeavy, a * silu_slope(d, b));
    BINARY(mish_backward, kHeavy, a * mish_slope(d, b));
    BINARY(hardswish_backward, kLight, hardswish_backward(d, a, b));
    TERNARY(elu_backward, kHeavy, if_positive(d, b, a, a * c * exp(d, b)));
    TERNARY(leaky_relu_backward, kLight, if_positive(d, b, a, a * c));
    default: return {};
  }
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {

HWY_EXPORT(find_loop);

PointwiseLoop activation_loop(PointwiseOp op, DType compute) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(op, compute);
}

}  // namespace crenel::cpu
#endif
