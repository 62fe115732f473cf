// The float32 and float64 formulas of the ops whose speed matters, for each instruction set.
#include <utility>

#include "crenel/kernels/cpu/pointwise_loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/pointwise_vector.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/vector_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

// Grains: for ops that wait for memory, and for those that wait for arithmetic.
constexpr int32_t kLight = 32768;
constexpr int32_t kHeavy = 8192;

template <class T, class Formula, size_t... kInputs>
HWY_INLINE void run_with(const Block& block, std::index_sequence<kInputs...>) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t rest = block.columns % kLanes;
  const int64_t whole = block.columns - rest;
  const int64_t steps[] = {block.planes[kInputs + 1].column_stride * kLanes...};
  // A broadcast input is one vector that is read again and again, so one loop serves all cases.
  HWY_ALIGN T repeated[sizeof...(kInputs)][kLanes];
  const auto start = [&](size_t k, int64_t row) HWY_ATTR -> const T* {
    const T* first = block.planes[k + 1].row<T>(row);
    if (steps[k] != 0) return first;
    hn::Store(hn::Set(d, *first), d, repeated[k]);
    return repeated[k];
  };
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.planes[0].row<T>(row);
    const T* inputs[] = {start(kInputs, row)...};
    for (const T* end = out + whole; out != end; out += kLanes) {
      hn::StoreU(Formula()(hn::LoadU(d, inputs[kInputs])...), d, out);
      ((inputs[kInputs] += steps[kInputs]), ...);
    }
    if (rest > 0) store_first(Formula()(load_first(d, inputs[kInputs], rest)...), d, out, rest);
  }
}

template <class T, class Formula, size_t kArity>
HWY_FLATTEN void run(const Block& block) {
  run_with<T, Formula>(block, std::make_index_sequence<kArity>());
}

template <size_t kArity, class Formula>
PointwiseLoop loop(DType compute, int32_t grain, Formula /*formula*/) {
  if (compute == DType::Float32) return {run<float, Formula, kArity>, grain};
  return {run<double, Formula, kArity>, grain / 2};
}

template <class D>
HWY_INLINE hn::Vec<D> one_if(D d, hn::Mask<D> mask) {
  return hn::IfThenElseZero(mask, splat(d, 1));
}

template <class D>
HWY_INLINE hn::Vec<D> one_unless(D d, hn::Mask<D> mask) {
  return hn::IfThenZeroElse(mask, splat(d, 1));
}

template <class D>
HWY_INLINE hn::Mask<D> is_zero(D d, hn::Vec<D> x) {
  return hn::Eq(x, hn::Zero(d));
}

// NaN in either operand wins.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b));
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b));
}

template <class D, class V>
HWY_INLINE V logaddexp(D d, V a, V b) {
  // Equal infinities have no difference.
  const V gap = hn::IfThenZeroElse(a == b, hn::Abs(a - b));
  return at_least(a, b) + log1p(d, exp(d, hn::Neg(gap)));
}

/// Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
template <class D, class V>
HWY_INLINE V interpolate(D d, V a, V b, V weight) {
  const auto from_a = hn::Lt(hn::Abs(weight), splat(d, 0.5));
  return hn::MulAdd(hn::IfThenElse(from_a, weight, weight - splat(d, 1)), b - a,
                    hn::IfThenElse(from_a, a, b));
}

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

// A formula sees its operands, x or a, b and c, and their tag d.
#define CRENEL_FORMULA(name, grain, arity, parameters, ...)              \
  case PointwiseOp::name:                                                \
    return loop<arity>(compute, grain, []<class V> parameters HWY_ATTR { \
      [[maybe_unused]] const hn::DFromV<V> d;                            \
      return __VA_ARGS__;                                                \
    })
#define UNARY(name, grain, ...) CRENEL_FORMULA(name, grain, 1, (V x), __VA_ARGS__)
#define BINARY(name, grain, ...) CRENEL_FORMULA(name, grain, 2, (V a, V b), __VA_ARGS__)
#define TERNARY(name, grain, ...) CRENEL_FORMULA(name, grain, 3, (V a, V b, V c), __VA_ARGS__)

PointwiseLoop find_loop(PointwiseOp op, DType compute) {
  if (op == PointwiseOp::clamp_min) op = PointwiseOp::maximum;
  if (op == PointwiseOp::clamp_max) op = PointwiseOp::minimum;
  if (op == PointwiseOp::sign) op = PointwiseOp::sgn;
  if (op == PointwiseOp::hardtanh) op = PointwiseOp::clamp;
  switch (op) {
    UNARY(neg, kLight, hn::Neg(x));
    UNARY(abs, kLight, hn::Abs(x));
    UNARY(sgn, kLight, one_if(d, x > hn::Zero(d)) - one_if(d, x < hn::Zero(d)));
    UNARY(ceil, kLight, hn::CopySign(hn::Ceil(x), x));
    UNARY(floor, kLight, hn::CopySign(hn::Floor(x), x));
    UNARY(trunc, kLight, hn::CopySign(hn::Trunc(x), x));
    UNARY(round, kLight, hn::CopySign(hn::Round(x), x));
    UNARY(reciprocal, kLight, splat(d, 1) / x);
    UNARY(square, kLight, x * x);
    UNARY(cube, kLight, x * x * x);
    UNARY(inverse_square, kLight, splat(d, 1) / (x * x));
    UNARY(sqrt, kHeavy, hn::Sqrt(x));
    UNARY(rsqrt, kHeavy, splat(d, 1) / hn::Sqrt(x));
    UNARY(exp, kHeavy, exp(d, x));
    UNARY(log, kHeavy, log(d, x));
    UNARY(expm1, kHeavy, expm1(d, x));
    UNARY(log1p, kHeavy, log1p(d, x));
    UNARY(tanh, kHeavy, tanh(d, x));
    UNARY(sigmoid, kHeavy, sigmoid(d, x));
    UNARY(erf, kHeavy, erf(d, x));
    UNARY(relu, kLight, at_least(x, hn::Zero(d)));
    UNARY(gelu, kHeavy, gelu(d, x));
    UNARY(gelu_tanh, kHeavy, x * gelu_tanh_gate(d, x));
    UNARY(isnan, kLight, one_if(d, hn::IsNaN(x)));
    UNARY(isinf, kLight, one_if(d, hn::IsInf(x)));
    UNARY(isfinite, kLight, one_if(d, hn::IsFinite(x)));
    UNARY(signbit, kLight, one_if(d, hn::CopySign(splat(d, 1), x) < hn::Zero(d)));
    UNARY(logical_not, kLight, one_if(d, is_zero(d, x)));

    BINARY(add, kLight, a + b);
    BINARY(sub, kLight, a - b);
    BINARY(mul, kLight, a * b);
    BINARY(true_divide, kLight, a / b);
    BINARY(copysign, kLight, hn::CopySign(a, b));
    BINARY(logaddexp, kHeavy, logaddexp(d, a, b));
    BINARY(xlogy, kHeavy,
           hn::IfThenZeroElse(hn::AndNot(hn::IsNaN(b), is_zero(d, a)), a * log(d, b)));
    BINARY(maximum, kLight, maximum(a, b));
    BINARY(minimum, kLight, minimum(a, b));
    BINARY(logical_and, kLight, one_unless(d, hn::Or(is_zero(d, a), is_zero(d, b))));
    BINARY(logical_or, kLight, one_unless(d, hn::And(is_zero(d, a), is_zero(d, b))));
    BINARY(logical_xor, kLight, one_if(d, hn::Xor(is_zero(d, a), is_zero(d, b))));
    BINARY(eq, kLight, one_if(d, a == b));
    BINARY(ne, kLight, one_unless(d, a == b));  // Highway 1.0.3's != is false for NaN.
    BINARY(lt, kLight, one_if(d, a < b));
    BINARY(le, kLight, one_if(d, a <= b));
    BINARY(gt, kLight, one_if(d, a > b));
    BINARY(ge, kLight, one_if(d, a >= b));
    BINARY(relu_backward, kLight, hn::IfThenZeroElse(b <= hn::Zero(d), a));
    BINARY(tanh_backward, kLight, a * hn::NegMulAdd(b, b, splat(d, 1)));
    BINARY(sigmoid_backward, kLight, a * (splat(d, 1) - b) * b);
    BINARY(gelu_backward, kHeavy, a * gelu_slope(d, b));
    BINARY(gelu_tanh_backward, kHeavy, a * gelu_tanh_slope(d, b));

    TERNARY(add_scaled, kLight, hn::MulAdd(b, c, a));
    TERNARY(clamp, kLight, minimum(maximum(a, b), c));
    TERNARY(keep_if_ge, kLight, hn::IfThenElseZero(b >= c, a));
    TERNARY(keep_if_gt, kLight, hn::IfThenElseZero(b > c, a));
    TERNARY(lerp, kLight, interpolate(d, a, b, c));
    TERNARY(where, kLight, hn::IfThenElse(is_zero(d, a), c, b));
    default: return {};
  }
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {

HWY_EXPORT(find_loop);

PointwiseLoop vector_loop(PointwiseOp op, DType compute) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(op, compute);
}

}  // namespace crenel::cpu
#endif
