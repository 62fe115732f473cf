// Functions of float and double vectors that are built on vector_math-inl.h and that only the
// pointwise loops need. They too take any argument, NaN and the infinities included.
#if defined(CRENEL_VECTOR_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_VECTOR_FUNCTIONS_INL_H
#undef CRENEL_VECTOR_FUNCTIONS_INL_H
#else
#define CRENEL_VECTOR_FUNCTIONS_INL_H
#endif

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

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
