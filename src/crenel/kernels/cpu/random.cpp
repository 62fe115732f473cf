// The stream of a key is the words that Philox gives for the counters 0, 1, 2 and so on. Number i
// takes word i, or words 2i and 2i + 1 if it is a double. Dropout always takes one word.

#include <algorithm>
#include <limits>
#include <numbers>

#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/parallel.h"
#include "crenel/kernels/cpu/random_stream.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/random.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "crenel/kernels/cpu/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// At least `count` words of a stream, from `first`, without crossing the end of a chunk.
HWY_NOINLINE void generate(uint64_t key, int64_t first, int64_t count, uint32_t* out) {
  const hn::ScalableTag<uint32_t> d;
  const uint64_t counter = first / philox::kWords;
  auto low = hn::Iota(d, static_cast<uint32_t>(counter));
  const auto high = hn::Set(d, static_cast<uint32_t>(counter >> 32));
  for (int64_t i = 0; i < count; i += philox::kWords * hn::Lanes(d)) {
    hn::Vec<decltype(d)> words[] = {low, high, hn::Zero(d), hn::Zero(d)};
    philox::scramble(d, key, words);
    hn::StoreInterleaved4(words[0], words[1], words[2], words[3], d, out + i);
    low = hn::Add(low, hn::Set(d, static_cast<uint32_t>(hn::Lanes(d))));
  }
}

/// The top `digits` bits as a fraction. A dtype with that many holds it, so it never rounds to 1.
template <class D>
HWY_INLINE hn::Vec<D> uniform(D d, hn::Vec<hn::RebindToUnsigned<D>> bits, int digits) {
  using T = hn::TFromD<D>;
  const auto top = hn::ShiftRightSame(bits, 8 * static_cast<int>(sizeof(T)) - digits);
  return hn::Mul(hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<D>(), top)),
                 hn::Set(d, 1 / static_cast<T>(int64_t{1} << digits)));
}

template <class T>
void draw_chunk(Distribution distribution, int digits, uint64_t key, int64_t first, int64_t count,
                T* out) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> unsigned_tag;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kWordsEach = sizeof(T) / sizeof(uint32_t);
  HWY_ALIGN hwy::MakeUnsigned<T> bits[kChunk];
  HWY_ALIGN T partial_chunk[kChunk];
  T* numbers = count == kChunk ? out : partial_chunk;
  generate(key, first * kWordsEach, count * kWordsEach, reinterpret_cast<uint32_t*>(bits));

  if (distribution == Distribution::uniform) {
    for (int64_t i = 0; i < count; i += kLanes) {
      hn::StoreU(uniform(d, hn::Load(unsigned_tag, bits + i), digits), d, numbers + i);
    }
  } else {
    // Box-Muller: each pair of uniform numbers gives a radius and an angle.
    constexpr int kDigits = std::numeric_limits<T>::digits;
    for (int64_t i = 0; i < count; i += 2 * kLanes) {
      hn::Vec<decltype(unsigned_tag)> even, odd;
      hn::LoadInterleaved2(unsigned_tag, bits + i, even, odd);
      const auto positive = hn::Sub(hn::Set(d, T{1}), uniform(d, even, kDigits));
      const auto radius = hn::Sqrt(hn::Mul(hn::Set(d, T{-2}), hn::Log(d, positive)));
      const auto angle = hn::Mul(hn::Set(d, 2 * std::numbers::pi_v<T>), uniform(d, odd, kDigits));
      hn::StoreInterleaved2(hn::Mul(radius, hn::Cos(d, angle)), hn::Mul(radius, hn::Sin(d, angle)),
                            d, numbers + i);
    }
  }
  if (numbers != out) std::copy_n(numbers, count, out);
}

template <class T>
void draw(Distribution distribution, int digits, const Array& keys, const Array& out) {
  for_each_chunk(out, [&](int64_t row, int64_t first, int64_t count) {
    draw_chunk(distribution, digits, keys.data<int64_t>()[row * keys.stride(0)], first, count,
               out.data<T>() + row * out.size(1) + first);
  });
}

template <class T>
void drop_chunk(const T* input, philox::DropoutFactors<T> factors, uint64_t key, int64_t first,
                int64_t count, T* out) {
  const hn::ScalableTag<T> d;
  const typename philox::DropoutFactors<T>::Words word_tag;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  HWY_ALIGN uint32_t words[kChunk];
  generate(key, first, count, words);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::Mul(hn::LoadU(d, input + i), factors(hn::Load(word_tag, words + i))), d,
               out + i);
  }
  if (i == count) return;
  T last_factors[kLanes];
  hn::StoreU(factors(hn::Load(word_tag, words + i)), d, last_factors);
  for (int64_t lane = 0; i + lane < count; ++lane) {
    out[i + lane] = input[i + lane] * last_factors[lane];
  }
}

template <class T>
void drop(const Array& input, const Array& keys, double probability, const Array& out) {
  const philox::DropoutFactors<T> factors(probability);
  for_each_chunk(out, [&](int64_t row, int64_t first, int64_t count) {
    drop_chunk(input.data<T>() + row * input.stride(0) + first, factors,
               keys.data<int64_t>()[row * keys.stride(0)], first, count,
               out.data<T>() + row * out.size(1) + first);
  });
}

void draw_numbers(Distribution distribution, int digits, const Array& keys, const Array& out) {
  (out.dtype() == DType::Float32 ? draw<float> : draw<double>)(distribution, digits, keys, out);
}

void drop_numbers(const Array& input, const Array& keys, double probability, const Array& out) {
  (out.dtype() == DType::Float32 ? drop<float> : drop<double>)(input, keys, probability, out);
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(generate);
HWY_EXPORT(draw_numbers);
HWY_EXPORT(drop_numbers);

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return std::numeric_limits<float>::digits;
    default: return std::numeric_limits<double>::digits;
  }
}

}  // namespace

void for_each_chunk(const Array& array, FunctionRef<void(int64_t, int64_t, int64_t)> body) {
  if (array.numel() == 0) return;
  constexpr int64_t kChunksPerThread = 8;
  const int64_t length = array.size(1);
  const int64_t chunks = (length + kChunk - 1) / kChunk;
  const int64_t grain = kChunksPerThread * kChunk / std::min(length, kChunk);
  parallel_for(array.size(0) * chunks, grain, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      const int64_t first = chunk % chunks * kChunk;
      body(chunk / chunks, first, std::min(kChunk, length - first));
    }
  });
}

void RandomStream::refill() {
  constexpr int64_t kWords = sizeof(buffer_) / sizeof(uint32_t);
  HWY_DYNAMIC_DISPATCH(generate)(key_, next_word_, kWords, buffer_.data());
  next_word_ += kWords;
  used_ = 0;
}

void random(Distribution distribution, const Array& keys, const Array& out) {
  const Array wide = widened_output(out, compute_dtype(out.dtype()));
  HWY_DYNAMIC_DISPATCH(draw_numbers)(distribution, significant_bits(out.dtype()), keys, wide);
  finish_output(wide, out);
}

void dropout(const Array& input, const Array& keys, double probability, const Array& out) {
  const Array wide = widened_output(out, compute_dtype(out.dtype()));
  HWY_DYNAMIC_DISPATCH(drop_numbers)(as_rows(input, wide.dtype()), keys, probability, wide);
  finish_output(wide, out);
}

}  // namespace crenel::cpu
#endif
