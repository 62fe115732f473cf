// Elementary functions of float and double vectors, for each instruction set. Highway's own are
// valid only within a range; these take any argument, NaN and the infinities included.
#if defined(CRENEL_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_VECTOR_MATH_INL_H
#undef CRENEL_VECTOR_MATH_INL_H
#else
#define CRENEL_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
inline constexpr bool kMasksMemory = HWY_ARCH_X86&& HWY_TARGET <= HWY_AVX2 &&
                                     sizeof(hn::TFromD<D>) >= 4;

/// The first `count` lanes from memory and zero in the rest; nothing past them is read.
/// `count` is between 0 and the number of lanes.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, int64_t count) {
  if constexpr (kMasksMemory<D>) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    hn::TFromD<D> lanes[hn::MaxLanes(D())];
    for (int64_t i = 0; i < int64_t{hn::MaxLanes(D())}; ++i) lanes[i] = i < count ? from[i] : 0;
    return hn::LoadU(d, lanes);
  }
}

/// The same with the lanes of `rest` in place of zero.
template <class D>
HWY_INLINE hn::Vec<D> load_first_or(hn::Vec<D> rest, D d, const hn::TFromD<D>* from,
                                    int64_t count) {
  return hn::IfThenElse(hn::FirstN(d, count), load_first(d, from, count), rest);
}

/// Stores the first `count` lanes; nothing past them is read or written.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if constexpr (kMasksMemory<D>) {
    hn::BlendedStore(v, hn::FirstN(d, count), d, to);
  } else {
    hn::TFromD<D> lanes[hn::MaxLanes(D())];
    hn::StoreU(v, d, lanes);
    for (int64_t i = 0; i < int64_t{hn::MaxLanes(D())}; ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }
}

template <class D>
HWY_INLINE hn::Vec<D> splat(D d, double value) {
  return hn::Set(d, static_cast<hn::TFromD<D>>(value));
}

template <class D>
inline constexpr bool kIsSingle = sizeof(hn::TFromD<D>) == 4;

// What Min and Max do with NaN depends on the instruction set: x86 returns the second operand.
inline constexpr bool kMinMaxKeepSecondNaN = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;

/// The smaller of the two; NaN in `x` stays.
template <class V>
HWY_INLINE V at_most(V x, V limit) {
  return kMinMaxKeepSecondNaN ? hn::Min(limit, x) : hn::IfThenElse(hn::Lt(limit, x), limit, x);
}

/// The larger of the two; NaN in `x` stays.
template <class V>
HWY_INLINE V at_least(V x, V limit) {
  return kMinMaxKeepSecondNaN ? hn::Max(limit, x) : hn::IfThenElse(hn::Gt(limit, x), limit, x);
}

/// first + x * (rest[0] + x * (rest[1] + ...)). All coefficients in this file are minimax fits.
template <class D, class... Rest>
HWY_INLINE hn::Vec<D> polynomial(D d, hn::Vec<D> x, double first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return splat(d, first);
  } else {
    return hn::MulAdd(polynomial(d, x, rest...), x, splat(d, first));
  }
}

namespace math_detail {

template <class D>
inline constexpr int kMantissaBits = kIsSingle<D> ? 23 : 52;
template <class D>
inline constexpr int kExponentBias = kIsSingle<D> ? 127 : 1023;

/// Adding this rounds to an integer, and leaves that plus the exponent bias in the lowest bits.
template <class D>
inline constexpr double kRounder = (kIsSingle<D> ? 0x1.8p23 : 0x1.8p52) + kExponentBias<D>;

/// 2^n for n + kRounder, where the result is normal.
template <class D>
HWY_INLINE hn::Vec<D> power_of_two(D d, hn::Vec<D> rounded) {
  const hn::RebindToUnsigned<D> bits;
  return hn::BitCast(d, hn::ShiftLeft<kMantissaBits<D>>(hn::BitCast(bits, rounded)));
}

// log(2) in two parts, the first so short that its product with an exponent is exact.
template <class D>
inline constexpr double kLog2High = kIsSingle<D> ? 0x1.62e4p-1 : 0x1.62e42feep-1;
template <class D>
inline constexpr double kLog2Low = kIsSingle<D> ? 0x1.7f7d1cp-20 : 0x1.a39ef35793c76p-33;

/// Writes x as n log(2) + r with |r| <= log(2) / 2. Returns r; `rounded` receives n + kRounder.
template <class D>
HWY_INLINE hn::Vec<D> reduce_by_log2(D d, hn::Vec<D> x, hn::Vec<D>& rounded) {
  rounded = hn::MulAdd(x, splat(d, std::numbers::log2e), splat(d, kRounder<D>));
  const auto n = hn::Sub(rounded, splat(d, kRounder<D>));
  return hn::NegMulAdd(n, splat(d, kLog2Low<D>), hn::NegMulAdd(n, splat(d, kLog2High<D>), x));
}

/// exp(r) - 1 for |r| <= log(2) / 2.
template <class D>
HWY_INLINE hn::Vec<D> reduced_expm1(D d, hn::Vec<D> r) {
  if constexpr (kIsSingle<D>) {
    return hn::MulAdd(
        polynomial(d, r, 0.499999983, 0.166665446, 0.0416671599, 0.00836643744, 0.0013884848),
        hn::Mul(r, r), r);
  } else {
    return hn::MulAdd(
        polynomial(d, r, 0.50000000000000044, 0.16666666666666596, 0.041666666666580317,
                   0.0083333333333863203, 0.0013888888930664969, 0.00019841269725253571,
                   2.4801506154732661e-05, 2.7557402482849428e-06, 2.7625743644285151e-07,
                   2.5055253059482303e-08),
        hn::Mul(r, r), r);
  }
}

}  // namespace math_detail

/// Within 1.5 ULP, subnormal results included.
template <class D>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  using namespace math_detail;
  const auto limit = splat(d, kIsSingle<D> ? 105 : 750);
  hn::Vec<D> rounded;
  const auto r = reduce_by_log2(d, at_least(at_most(x, limit), hn::Neg(limit)), rounded);
  // 2^n in two factors, because at either end of the range it is not a normal number.
  const auto half = hn::MulAdd(rounded, splat(d, 0.5), splat(d, kRounder<D> / 2));
  const auto other_half = hn::Add(hn::Sub(rounded, half), splat(d, kRounder<D>));
  const auto scale = power_of_two(d, half);
  return hn::Mul(hn::MulAdd(reduced_expm1(d, r), scale, scale), power_of_two(d, other_half));
}

/// A cheaper `exp` for x <= 0, -inf or NaN. Within 3 ULP, except that it is exactly 0 below -87
/// (float) or -708 (double), so that no result is subnormal. 0 gives exactly 1.
template <class D>
HWY_INLINE hn::Vec<D> exp_nonpositive(D d, hn::Vec<D> x) {
  using namespace math_detail;
  hn::Vec<D> rounded;
  const auto r = reduce_by_log2(d, x, rounded);
  const auto reduced = kIsSingle<D> ? polynomial(d, r, 1, 0.999999709, 0.499991482, 0.166676325,
                                                 0.0418981493, 0.00829061053)
                                    : hn::Add(reduced_expm1(d, r), splat(d, 1));
  const auto underflows = hn::Lt(x, splat(d, kIsSingle<D> ? -87 : -708));
  return hn::IfThenZeroElse(underflows, hn::Mul(reduced, power_of_two(d, rounded)));
}

/// Within 1.5 ULP.
template <class D>
HWY_INLINE hn::Vec<D> log(D d, hn::Vec<D> x) {
  using namespace math_detail;
  using Limits = std::numeric_limits<hn::TFromD<D>>;
  const hn::RebindToUnsigned<D> bits;
  constexpr int kShift = kMantissaBits<D>;
  const auto one = splat(d, 1);
  const auto big = splat(d, uint64_t{1} << kShift);
  const auto subnormal = hn::Lt(x, splat(d, Limits::min()));
  const auto normal = hn::BitCast(bits, hn::IfThenElse(subnormal, hn::Mul(x, big), x));

  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto root_half = hn::BitCast(bits, splat(d, std::numbers::sqrt2 / 2));
  const auto exponent =
      hn::ShiftRight<kShift>(hn::Add(normal, hn::Sub(hn::BitCast(bits, one), root_half)));
  const auto mantissa =
      hn::Add(hn::Sub(normal, hn::ShiftLeft<kShift>(exponent)), hn::BitCast(bits, one));
  const auto f = hn::Sub(hn::BitCast(d, mantissa), one);
  const auto bias =
      hn::IfThenElse(subnormal, splat(d, kExponentBias<D> + kShift), splat(d, kExponentBias<D>));
  const auto n = hn::Sub(hn::Or(hn::BitCast(d, exponent), big), hn::Add(big, bias));

  // log(1 + f) = 2 atanh(s) = f - s (f - z P(z)), where s = f / (2 + f) and z = s^2.
  const auto s = hn::Div(f, hn::Add(f, splat(d, 2)));
  const auto z = hn::Mul(s, s);
  const auto p = kIsSingle<D>
                     ? polynomial(d, z, 0.666667742, 0.399777445, 0.298672497)
                     : polynomial(d, z, 0.66666666666667262, 0.39999999999457231,
                                  0.2857142873436142, 0.22222199297474882, 0.1818353045674852,
                                  0.15314842584135951, 0.14788623278478305);
  const auto small = hn::NegMulAdd(s, hn::NegMulAdd(z, p, f), hn::Mul(n, splat(d, kLog2Low<D>)));
  const auto result = hn::MulAdd(n, splat(d, kLog2High<D>), hn::Add(f, small));

  const auto infinity = splat(d, Limits::infinity());
  const auto unless_positive =
      hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(infinity), splat(d, Limits::quiet_NaN()));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), hn::IfThenElse(hn::Eq(x, infinity), x, result),
                        unless_positive);
}

/// Within 3 ULP, and never beyond 1.
template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  using namespace math_detail;
  const auto magnitude = at_most(hn::Abs(x), splat(d, 20));
  hn::Vec<D> rounded;
  const auto r = reduce_by_log2(d, hn::Add(magnitude, magnitude), rounded);
  const auto scale = power_of_two(d, rounded);
  const auto expm1 = hn::MulAdd(reduced_expm1(d, r), scale, hn::Sub(scale, splat(d, 1)));
  return hn::CopySign(hn::Div(expm1, hn::Add(expm1, splat(d, 2))), x);
}

/// 1 / (1 + exp(-x)), within 3 ULP.
template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  const auto one = splat(d, 1);
  const auto decay = exp(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfNegativeThenElse(x, decay, one), hn::Add(one, decay));
}

/// Past this, exp(-a^2 / 2) is not a normal number.
template <class D>
inline constexpr double kBellEnd = kIsSingle<D> ? 13.27 : 38;

/// exp(-a^2 / 2) for a in [0, kBellEnd] or NaN, within 3 + 2 a^2 ULP, and exactly 0 at the end.
template <class D>
HWY_INLINE hn::Vec<D> bell(D d, hn::Vec<D> a) {
  using namespace math_detail;
  if constexpr (kIsSingle<D>) {
    // In base 2, where the argument is reduced in one step. At the end 2^n has no bit set.
    const auto scaled = hn::Mul(a, splat(d, -std::numbers::log2e / 2));
    const auto rounded = hn::MulAdd(scaled, a, splat(d, kRounder<D>));
    const auto r = hn::MulSub(scaled, a, hn::Sub(rounded, splat(d, kRounder<D>)));
    return hn::Mul(
        polynomial(d, r, 1, 0.693146979, 0.240222424, 0.055507323, 0.00967149956, 0.00132651166),
        power_of_two(d, rounded));
  } else {
    return exp_nonpositive(d, hn::Mul(hn::Mul(a, splat(d, -0.5)), a));
  }
}

/// The chance that a standard normal exceeds a, over bell(a), for a in [0, kBellEnd]. Within
/// 10 + a^2 / 4 ULP.
template <class D>
HWY_INLINE hn::Vec<D> tail_over_bell(D d, hn::Vec<D> a) {
  if constexpr (kIsSingle<D>) {
    return hn::Div(polynomial(d, a, 13.1221044, 9.13986069, 2.93108747, 0.398843797),
                   polynomial(d, a, 26.244212, 39.2193888, 24.0342847, 7.33857372, 1));
  } else {
    const auto u = hn::Div(splat(d, 5), hn::Add(a, splat(d, 5)));
    const auto v = hn::Sub(u, splat(d, 0.5));
    return hn::Mul(
        u, polynomial(d, v, 0.15383860995001256, 0.26615300115602214, 0.3962444927760071,
                      0.50165305067431498, 0.5280651717402759, 0.44235928769336214,
                      0.26617685541005481, 0.076630446717462913, -0.040850927600268559,
                      -0.05579770138710495, -0.012159822269041606, 0.020383397369760616,
                      0.013660643991424604, -0.0065266840503050236, -0.0090333797302902426,
                      0.0022205559217599738, 0.0054530267728336154, -0.0010797637017363612,
                      -0.0027619546318369682, 0.00062581352950533337, 0.00064337940491186643));
  }
}

/// Within 3 ULP.
template <class D>
HWY_INLINE hn::Vec<D> erf(D d, hn::Vec<D> x) {
  const auto one = splat(d, 1);
  const auto z = hn::Mul(x, x);
  const auto excess =
      kIsSingle<D>
          ? polynomial(d, z, 0.128379166, -0.376126271, 0.112836002, -0.0268544447, 0.00518953577,
                       -0.000802084592, 7.88913715e-05)
          : polynomial(d, z, 0.12837916709551256, -0.37612638903183548, 0.11283791670945252,
                       -0.026866170643276156, 0.0052239776074232266, -0.00085483259896961374,
                       0.00012055295320760416, -1.4924744673218898e-05, 1.6447517851062601e-06,
                       -1.6209177579375208e-07, 1.3722984763845902e-08, -7.8012068284191157e-10);
  const auto a = at_most(hn::Mul(hn::Abs(x), splat(d, std::numbers::sqrt2)), splat(d, 10));
  const auto far = hn::NegMulAdd(hn::Mul(tail_over_bell(d, a), splat(d, 2)), bell(d, a), one);
  return hn::IfThenElse(hn::Lt(z, one), hn::MulAdd(x, excess, x), hn::CopySign(far, x));
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
