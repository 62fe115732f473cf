#include "crenel/kernels/cpu/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

namespace crenel::cpu {
namespace {

enum class Bool : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class T>
struct Complex {
  T real;
  T imag;
};

/// In the order of `DType`.
using Elements = std::tuple<Bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16,
                            float, double, Complex<float>, Complex<double>>;

template <class T>
constexpr bool kIsComplex = std::is_class_v<T>;

uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }
float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

/// A choice without a branch, so that the loops over it vectorise.
uint32_t select(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

constexpr uint32_t kRebias = (127 - 15) << 23;

uint8_t widen(Bool x) { return std::min(static_cast<uint8_t>(x), uint8_t{1}); }
float widen(BFloat16 x) { return float_of(static_cast<uint32_t>(x) << 16); }

float widen(Float16 x) {
  const auto bits = static_cast<int32_t>(x);
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t normal = (magnitude << 13) + select(magnitude >= 0x7c00, 2 * kRebias, kRebias);
  const uint32_t subnormal = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
  return float_of(select(magnitude < 0x400, subnormal, normal) |
                  static_cast<uint32_t>(bits & 0x8000) << 16);
}

/// Drops the low bits, rounding to nearest even.
template <int kDropped>
uint32_t round_off(uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + ((bits >> kDropped) & 1)) >> kDropped;
}

BFloat16 to_bfloat16(float x) {
  return static_cast<BFloat16>(select(x != x, 0x7fc0, round_off<16>(bits_of(x))));
}

Float16 to_float16(float x) {
  const auto magnitude = static_cast<int32_t>(bits_of(x) & 0x7fffffff);
  // The last bit of 0.5 is worth that of a subnormal float16, so this addition does the rounding.
  const uint32_t subnormal = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
  const uint32_t finite =
      select(magnitude < 0x38800000, subnormal, round_off<13>(magnitude - kRebias));
  const uint32_t beyond = select(magnitude > 0x7f800000, 0x7e00, 0x7c00);
  return static_cast<Float16>(select(magnitude >= 0x47800000, beyond, finite) |
                              ((bits_of(x) >> 16) & 0x8000));
}

template <class To, class From>
To truncate(From x) {
  using Wide = std::conditional_t<std::is_same_v<To, int32_t>, int32_t, int64_t>;
  constexpr Wide kLeast = std::numeric_limits<Wide>::min();
  constexpr auto kBound = -static_cast<From>(kLeast);
  return static_cast<To>(x > -kBound && x < kBound ? static_cast<Wide>(x) : kLeast);
}

template <class To, class From>
To cast(From x) {
  if constexpr (std::is_enum_v<From>) {
    return cast<To>(widen(x));
  } else if constexpr (kIsComplex<From>) {
    if constexpr (kIsComplex<To>) {
      return {cast<decltype(To::real)>(x.real), cast<decltype(To::real)>(x.imag)};
    } else if constexpr (std::is_same_v<To, Bool>) {
      return static_cast<Bool>(x.real != 0 || x.imag != 0);
    } else {
      return cast<To>(x.real);
    }
  } else if constexpr (kIsComplex<To>) {
    return {cast<decltype(To::real)>(x), 0};
  } else if constexpr (std::is_same_v<To, Bool> && std::is_same_v<From, int64_t>) {
    return cast<Bool>(static_cast<int32_t>(x | x >> 32));  // SSE2 cannot compare 64 bits at once.
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(x != 0);
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<float>(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

/// The pairs that are worth the build time of a vectorised loop.
template <class A, class B>
constexpr bool kIsCommon =
    !kIsComplex<B> && (std::is_same_v<A, float> || std::is_same_v<A, Bool> ||
                       (std::is_same_v<A, int64_t> && std::is_integral_v<B>));

template <class From, class To>
[[gnu::flatten]] void convert(const void* from, int64_t from_stride, void* to, int64_t to_stride,
                              int64_t count) {
  const auto* source = static_cast<const From*>(from);
  auto* target = static_cast<To*>(to);
  if constexpr (kIsCommon<From, To> || kIsCommon<To, From>) {
    if (from_stride == 1 && to_stride == 1) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) target[i] = cast<To>(source[i]);
      return;
    }
  }
  for (int64_t i = 0; i < count; ++i) target[i * to_stride] = cast<To>(source[i * from_stride]);
}

template <size_t kBytes>
void repeat(const std::byte* element, std::byte* to, int64_t count) {
  constexpr int64_t kPerChunk = 64 / kBytes;
  std::byte chunk[kPerChunk * kBytes];
#pragma GCC unroll 64
  for (int64_t i = 0; i < kPerChunk; ++i) std::memcpy(chunk + i * kBytes, element, kBytes);
  for (; count >= kPerChunk; count -= kPerChunk, to += sizeof(chunk)) {
    std::memcpy(to, chunk, sizeof(chunk));
  }
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * kBytes, chunk, kBytes);
}

template <size_t kBytes>
void move(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t count) {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  if (to_stride == 1 && count > 1) {
    if (from_stride == 1) return void(std::memmove(to, from, count * kBytes));
    if (from_stride == 0) return repeat<kBytes>(source, target, count);
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memmove(target + i * to_stride * kBytes, source + i * from_stride * kBytes, kBytes);
  }
}

template <class From, class To>
constexpr Converter choose_converter() {
  if constexpr (std::is_same_v<From, To> && !std::is_same_v<From, Bool>) {
    return move<sizeof(From)>;
  } else {
    return convert<From, To>;
  }
}

template <size_t... kPairs>
constexpr std::array<Converter, sizeof...(kPairs)> all_converters(std::index_sequence<kPairs...>) {
  return {choose_converter<std::tuple_element_t<kPairs / kDTypeCount, Elements>,
                           std::tuple_element_t<kPairs % kDTypeCount, Elements>>()...};
}

constexpr auto kConverters = all_converters(std::make_index_sequence<kDTypeCount * kDTypeCount>());

}  // namespace

Converter converter(DType from, DType to) {
  return kConverters[static_cast<int>(from) * kDTypeCount + static_cast<int>(to)];
}

}  // namespace crenel::cpu
