#include "crenel/ops/derivatives.h"

#include <numbers>

#include "crenel/ops/conversion.h"
#include "crenel/ops/pointwise.h"

namespace crenel {
namespace {

using T = const Tensor&;
using At = const Point&;

constexpr Reads kNothing{};
constexpr Reads kX{.inputs = bit(0)};
constexpr Reads kY{.inputs = bit(1)};
constexpr Reads kZ{.inputs = bit(2)};
constexpr Reads kXY{.inputs = bit(0) | bit(1)};
constexpr Reads kResult{.outputs = bit(0)};
constexpr Reads kXAndResult{.inputs = bit(0), .outputs = bit(0)};
constexpr Reads kEverything{.inputs = kAll, .outputs = kAll};

constexpr Partial kSame{kNothing, [](T t, At) { return t; }};
constexpr Partial kNegated{kNothing, [](T t, At) { return -t; }};

/// One of the kernels that multiply `t` by a derivative in one pass.
template <PointwiseOp op>
Tensor fused(T t, T at) {
  return apply_pointwise(op, "backward", {t, at}, at.dtype(), at.dtype());
}

template <PointwiseOp op>
constexpr Partial kFusedAtX{kX, [](T t, At at) { return fused<op>(t, at.x); }};
template <PointwiseOp op>
constexpr Partial kFusedAtY{kY, [](T t, At at) { return fused<op>(t, at.y); }};
template <PointwiseOp op>
constexpr Partial kFusedAtResult{kResult, [](T t, At at) { return fused<op>(t, at.result); }};

Tensor real_part(T z) { return to(z, real_dtype(z.dtype())); }

/// Of a complex sgn: the part of `t` that turns the direction, over the radius. It is self-adjoint.
Tensor turn_direction(T t, At at) {
  if (!is_complex(at.x.dtype())) return {};
  const Tensor at_zero = eq(at.x, 0);
  const Tensor across = t - at.result * real_part(conjugate(at.result) * t);
  return where(at_zero, 0, across / where(at_zero, 1, abs(at.x)));
}

/// Ties share the derivative.
Tensor unless_beaten(T t, T beaten, At at) {
  return where(beaten, 0, where(eq(at.x, at.y), t / 2, t));
}

// In both, the guard is on the operand and not on the result: an unselected NaN would still reach
// the next derivative.
Tensor pow_by_base(T t, At at) {
  const Tensor exponent = where(logical_and(eq(at.y, 0), eq(at.x, 0)), 0, at.y - 1);
  return t * at.y * pow(at.x, exponent);
}

Tensor pow_by_exponent(T t, At at) {
  const Tensor flat = logical_and(eq(at.x, 0), ge(real_part(at.y), 0));
  return t * at.result * log(where(flat, 1, at.x));
}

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

}  // namespace

Tensor conjugate(const Tensor& tensor) {
  return is_complex(tensor.dtype()) ? conj_physical(tensor) : tensor;
}

std::array<Partial, 3> partials_of(PointwiseOp op) {
  using Op = PointwiseOp;
  const auto of = [](Partial x = {}, Partial y = {}, Partial z = {}) {
    return std::array{x, y, z};
  };
  // clang-format off
  switch (op) {
    case Op::neg: return of(kNegated);
    case Op::abs: return of({kX, [](T t, At at) { return real_part(t * conjugate(sgn(at.x))); },
                                 [](T t, At at) { return t * sgn(at.x); }});
    case Op::sgn: return of({kXAndResult, turn_direction, turn_direction});
    case Op::conj_physical: return of({kNothing, [](T t, At) { return conjugate(t); }});
    case Op::reciprocal: return of({kResult, [](T t, At at) { return -t * square(at.result); }});
    case Op::square: return of({kX, [](T t, At at) { return t * (2 * at.x); }});
    case Op::sqrt: return of({kResult, [](T t, At at) { return t / (2 * at.result); }});
    case Op::rsqrt:
      return of({kResult, [](T t, At at) { return -0.5 * t * at.result * square(at.result); }});
    case Op::exp: return of({kResult, [](T t, At at) { return t * at.result; }});
    case Op::log: return of({kX, [](T t, At at) { return t / at.x; }});
    case Op::sin: return of({kX, [](T t, At at) { return t * cos(at.x); }});
    case Op::cos: return of({kX, [](T t, At at) { return t * -sin(at.x); }});
    case Op::erf:
      return of({kX, [](T t, At at) {
        return t * exp(-square(at.x)) * (2 * std::numbers::inv_sqrtpi); }});
    case Op::tanh: return of(kFusedAtResult<Op::tanh_backward>);
    case Op::sigmoid: return of(kFusedAtResult<Op::sigmoid_backward>);
    case Op::relu: return of(kFusedAtResult<Op::relu_backward>);
    case Op::gelu: return of(kFusedAtX<Op::gelu_backward>);
    case Op::gelu_tanh: return of(kFusedAtX<Op::gelu_tanh_backward>);

    case Op::add: return of(kSame, kSame);
    case Op::sub: return of(kSame, kNegated);
    case Op::add_scaled: return of(kSame, {kZ, [](T t, At at) { return t * at.z; }},
                                          {kY, [](T t, At at) { return t * at.y; }});
    case Op::mul: return of({kY, [](T t, At at) { return t * at.y; }},
                            {kX, [](T t, At at) { return t * at.x; }});
    case Op::true_divide: return of({kY, [](T t, At at) { return t / at.y; }},
                                    {kXY, [](T t, At at) { return -t * (at.x / at.y / at.y); }});
    case Op::pow: return of({kXY, pow_by_base}, {kEverything, pow_by_exponent});
    case Op::maximum:
      return of({kXY, [](T t, At at) { return unless_beaten(t, lt(at.x, at.y), at); }},
                {kXY, [](T t, At at) { return unless_beaten(t, gt(at.x, at.y), at); }});
    case Op::minimum:
      return of({kXY, [](T t, At at) { return unless_beaten(t, gt(at.x, at.y), at); }},
                {kXY, [](T t, At at) { return unless_beaten(t, lt(at.x, at.y), at); }});
    case Op::clamp_min: return of({kXY, [](T t, At at) { return where(ge(at.x, at.y), t, 0); }},
                                  {kXY, [](T t, At at) { return where(lt(at.x, at.y), t, 0); }});
    case Op::clamp_max: return of({kXY, [](T t, At at) { return where(le(at.x, at.y), t, 0); }},
                                  {kXY, [](T t, At at) { return where(gt(at.x, at.y), t, 0); }});
    case Op::lerp: return of({kZ, [](T t, At at) { return t * (1 - at.z); }},
                             {kZ, [](T t, At at) { return t * at.z; }},
                             {kXY, [](T t, At at) { return t * (at.y - at.x); }});

    case Op::relu_backward: return of(kFusedAtY<Op::relu_backward>);
    case Op::tanh_backward: return of(kFusedAtY<Op::tanh_backward>,
                                      {kXY, [](T t, At at) { return t * at.x * (-2 * at.y); }});
    case Op::sigmoid_backward:
      return of(kFusedAtY<Op::sigmoid_backward>,
                {kXY, [](T t, At at) { return t * at.x * (1 - 2 * at.y); }});
    case Op::gelu_backward:
      return of(kFusedAtY<Op::gelu_backward>,
                {kXY, [](T t, At at) { return t * at.x * gelu_curvature(at.y); }});
    case Op::gelu_tanh_backward:
      return of(kFusedAtY<Op::gelu_tanh_backward>,
                {kXY, [](T t, At at) { return t * at.x * gelu_tanh_curvature(at.y); }});

    // Flat almost everywhere, or with a bool result. `where` is a primitive of its own.
    case Op::floor_divide: case Op::trunc_divide: case Op::where:
    case Op::isnan: case Op::logical_not: case Op::logical_and: case Op::logical_or:
    case Op::eq: case Op::ne: case Op::lt: case Op::le: case Op::gt: case Op::ge: break;
  }
  // clang-format on
  return of();
}

}  // namespace crenel
