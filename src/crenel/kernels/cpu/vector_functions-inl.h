// Functions of float and double vectors that are built on vector_math-inl.h and that only the
// pointwise loops need. They too take any argument, NaN and the infinities included.
#if defined(CRENEL_VECTOR_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_VECTOR_FUNCTIONS_INL_H
#undef CRENEL_VECTOR_FUNCTIONS_INL_H
#else
#define CRENEL_VECTOR_FUNCTIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <numbers>

#include "crenel/kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {

/// Within 3 ULP.
template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  using namespace math_detail;
  V rounded;
  const V bounded = at_least(at_most(x, splat(d, kIsSingle<D> ? 89 : 710)), splat(d, -50));
  const V r = reduce_by_log2(d, bounded, rounded);
  // Half of the result first, because at the end of the range 2^n alone overflows.
  const V scale = power_of_two(d, rounded - splat(d, 1));
  const V half = hn::MulAdd(reduced_expm1(d, r), scale, scale - splat(d, 0.5));
  return hn::IfThenElse(hn::Abs(x) < splat(d, 1e-20), x, half + half);
}

/// Within 2.5 ULP.
template <class D, class V>
HWY_INLINE V log1p(D d, V x) {
  const V one = splat(d, 1);
  const V sum = x + one;
  // What rounding took from the sum, times the logarithm's slope. At -1 and infinity it is NaN.
  const V correction = (x - (sum - one)) / sum;
  const V result = log(d, sum) + hn::IfThenZeroElse(hn::IsNaN(correction), correction);
  return hn::IfThenElse(sum == one, x, result);
}

namespace math_detail {

/// Highway reduces angles accurately only up to here.
inline constexpr double kLargestAngle = 39000;

/// `near`, but with `function` of x in the lanes where x is too large an angle, or is not finite.
template <class D, class V>
HWY_INLINE V with_large_angles(D d, V x, V near, double (*function)(double)) {
  if (HWY_LIKELY(hn::AllTrue(d, hn::Abs(x) <= splat(d, kLargestAngle)))) return near;
  hn::TFromD<D> angles[hn::MaxLanes(D())];
  hn::TFromD<D> results[hn::MaxLanes(D())];
  hn::StoreU(x, d, angles);
  hn::StoreU(near, d, results);
  for (size_t i = 0; i < hn::MaxLanes(d); ++i) {
    if (!(std::abs(angles[i]) <= kLargestAngle)) results[i] = function(angles[i]);
  }
  return hn::LoadU(d, results);
}

}  // namespace math_detail

/// Within 3 ULP.
template <class D, class V>
HWY_INLINE V sin(D d, V x) {
  const V near = hn::IfThenElse(x == hn::Zero(d), x, hn::Sin(d, x));  // Highway drops -0's sign.
  return math_detail::with_large_angles(d, x, near, std::sin);
}

/// Within 3 ULP.
template <class D, class V>
HWY_INLINE V cos(D d, V x) {
  // Highway's cosine of 0 is an ULP short of 1 in double.
  const V near = hn::IfThenElse(hn::Abs(x) < splat(d, 1e-8), splat(d, 1), hn::Cos(d, x));
  return math_detail::with_large_angles(d, x, near, std::cos);
}

/// Within 5 ULP.
template <class D, class V>
HWY_INLINE V tan(D d, V x) {
  const V near = hn::IfThenElse(x == hn::Zero(d), x, hn::Sin(d, x) / hn::Cos(d, x));
  return math_detail::with_large_angles(d, x, near, std::tan);
}

// Highway's own are right for any argument. Each is within 4 ULP.
template <class D, class V>
HWY_INLINE V asin(D d, V x) {
  return hn::Asin(d, x);
}

template <class D, class V>
HWY_INLINE V acos(D d, V x) {
  return hn::Acos(d, x);
}

template <class D, class V>
HWY_INLINE V atan(D d, V x) {
  return hn::Atan(d, x);
}

template <class D, class V>
HWY_INLINE V atan2(D d, V y, V x) {
  const V rise = hn::Abs(y);
  const V run = hn::Abs(x);
  // Two zeros or two infinities have an angle but no quotient.
  const V tie = hn::IfThenZeroElse(rise == hn::Zero(d), splat(d, 1));
  const V angle = atan(d, hn::IfThenElse(rise == run, tie, rise / run));
  const auto points_left = hn::CopySign(splat(d, 1), x) < hn::Zero(d);
  return hn::CopySign(hn::IfThenElse(points_left, splat(d, std::numbers::pi) - angle, angle), y);
}

/// Within 3 ULP.
template <class D, class V>
HWY_INLINE V atanh(D d, V x) {
  const V a = hn::Abs(x);
  return hn::CopySign(log1p(d, (a + a) / (splat(d, 1) - a)) * splat(d, 0.5), x);
}

/// log(p / (1 - p)), within 3 ULP.
template <class D, class V>
HWY_INLINE V logit(D d, V p) {
  const V q = splat(d, 1) - p;
  // Near 1/2 the odds round to 1, and their logarithm would keep few digits.
  return hn::IfThenElse(p < splat(d, 0.25), log(d, p / q), log1p(d, (p + p - splat(d, 1)) / q));
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
