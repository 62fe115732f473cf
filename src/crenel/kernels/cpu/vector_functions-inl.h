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

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
