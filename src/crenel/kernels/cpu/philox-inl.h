// Philox4x32-10, the counter-based generator of Salmon et al., "Parallel Random Numbers: As Easy
// as 1, 2, 3" (2011), with a counter in each lane.

#if defined(CRENEL_KERNELS_CPU_PHILOX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_PHILOX_INL_H_
#undef CRENEL_KERNELS_CPU_PHILOX_INL_H_
#else
#define CRENEL_KERNELS_CPU_PHILOX_INL_H_
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::philox {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int kWords = 4;

template <class D>
HWY_INLINE hn::Vec<D> multiply_high(D d, hn::Vec<D> a, hn::Vec<D> b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, static_cast<uint32_t>(hn::GetLane(hn::MulEven(a, b)) >> 32));
#else
  const hn::Repartition<uint64_t, D> wide;
  const auto odd_lanes = hn::BitCast(d, hn::ShiftRight<32>(hn::BitCast(wide, a)));
  return hn::OddEven(hn::BitCast(d, hn::MulEven(odd_lanes, b)),
                     hn::BitCast(d, hn::ShiftRight<32>(hn::MulEven(a, b))));
#endif
}

/// Replaces the four uint32 words of a counter, least significant first, with random ones.
template <class D>
HWY_INLINE void scramble(D d, uint64_t key, hn::Vec<D> (&words)[kWords]) {
  const auto first_multiplier = hn::Set(d, 0xD2511F53U);
  const auto second_multiplier = hn::Set(d, 0xCD9E8D57U);
  HWY_UNROLL(10)
  for (uint32_t round = 0; round < 10; ++round) {
    const auto low_key = hn::Set(d, static_cast<uint32_t>(key) + round * 0x9E3779B9U);
    const auto high_key = hn::Set(d, static_cast<uint32_t>(key >> 32) + round * 0xBB67AE85U);
    const auto first = words[0];
    const auto second = words[2];
    words[0] = hn::Xor(multiply_high(d, second, second_multiplier), hn::Xor(words[1], low_key));
    words[1] = hn::Mul(second, second_multiplier);
    words[2] = hn::Xor(multiply_high(d, first, first_multiplier), hn::Xor(words[3], high_key));
    words[3] = hn::Mul(first, first_multiplier);
  }
}

/// Turns words into dropout's factors. The top 24 bits decide, as float and double both hold them.
template <class T>
class DropoutFactors {
 public:
  using Words = hn::Rebind<uint32_t, hn::ScalableTag<T>>;

  explicit DropoutFactors(double probability)
      : threshold_(static_cast<T>(std::ceil(probability * (1 << 24)))),
        factor_(probability < 1 ? static_cast<T>(1 / (1 - probability)) : T{0}) {}

  HWY_INLINE hn::Vec<hn::ScalableTag<T>> operator()(hn::Vec<Words> words) const {
    const hn::ScalableTag<T> d;
    const auto bits = hn::BitCast(hn::RebindToSigned<Words>(), hn::ShiftRight<8>(words));
    hn::Vec<decltype(d)> number;
    if constexpr (sizeof(T) == sizeof(uint32_t)) {
      number = hn::ConvertTo(d, bits);
    } else {
      number = hn::PromoteTo(d, bits);
    }
    return hn::IfThenElseZero(hn::Ge(number, hn::Set(d, threshold_)), hn::Set(d, factor_));
  }

 private:
  T threshold_;
  T factor_;
};

}  // namespace crenel::cpu::HWY_NAMESPACE::philox
HWY_AFTER_NAMESPACE();

#endif
