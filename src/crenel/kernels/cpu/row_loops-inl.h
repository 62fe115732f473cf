// Loops over a contiguous row, for each instruction set. A body is written once: it is handed a
// place in the row, which loads and stores a whole vector or only what is left at the end.
#if defined(CRENEL_ROW_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_ROW_LOOPS_INL_H
#undef CRENEL_ROW_LOOPS_INL_H
#else
#define CRENEL_ROW_LOOPS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "crenel/kernels/cpu/vector_math-inl.h"

/// Follows the parameters of a lambda that handles vectors.
#define CRENEL_VECTOR_BODY HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {

/// The larger of the two, or NaN if either is.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
}

template <class D>
struct WholeVector {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  int64_t start;

  HWY_INLINE V load(const T* row) const { return hn::LoadU(D(), row + start); }
  HWY_INLINE void store(V v, T* row) const { hn::StoreU(v, D(), row + start); }
  HWY_INLINE V within_row(V v, V /*beyond*/) const { return v; }
};

template <class D>
struct PartVector {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  int64_t start;
  int64_t count;

  /// Zero in the lanes past the row's end.
  HWY_INLINE V load(const T* row) const { return load_first(D(), row + start, count); }
  HWY_INLINE void store(V v, T* row) const { store_first(v, D(), row + start, count); }
  HWY_INLINE V within_row(V v, V beyond) const {
    return hn::IfThenElse(hn::FirstN(D(), count), v, beyond);
  }
};

/// Calls `body(place)` on places that cover [begin, end).
template <class D, class Body>
HWY_INLINE void for_each_vector(D d, int64_t begin, int64_t end, const Body& body) {
  const int64_t lanes = hn::Lanes(d);
  for (; begin + lanes <= end; begin += lanes) body(WholeVector<D>{begin});
  if (hn::MaxLanes(D()) > 1 && begin < end) body(PartVector<D>{begin, end - begin});
}

/// The sum over a row of each of the `K` vectors in the array that `terms(place)` returns. Blocks
/// of a few vectors are totalled in double, so that a long row of floats stays accurate.
template <int K, class D, class Terms>
HWY_INLINE std::array<double, K> sum_vectors(D d, int64_t width, const Terms& terms) {
  const int64_t lanes = hn::Lanes(d);
  const int64_t block = 64 * lanes;
  std::array<double, K> totals{};
  for (int64_t start = 0; start < width; start += block) {
    const int64_t end = std::min(width, start + block);
    hn::Vec<D> sums[K];
    for (int k = 0; k < K; ++k) sums[k] = hn::Zero(d);
    int64_t i = start;
    for (; i + 2 * lanes <= end; i += 2 * lanes) {
      const auto first = terms(WholeVector<D>{i});
      const auto second = terms(WholeVector<D>{i + lanes});
#pragma GCC unroll 4
      for (int k = 0; k < K; ++k) sums[k] = hn::Add(sums[k], hn::Add(first[k], second[k]));
    }
    for_each_vector(d, i, end, [&](auto at) CRENEL_VECTOR_BODY {
      const auto last = terms(at);
#pragma GCC unroll 4
      for (int k = 0; k < K; ++k) sums[k] = hn::Add(sums[k], at.within_row(last[k], hn::Zero(d)));
    });
#pragma GCC unroll 4
    for (int k = 0; k < K; ++k) totals[k] += hn::GetLane(hn::SumOfLanes(d, sums[k]));
  }
  return totals;
}

/// The same for a single vector.
template <class D, class Term>
HWY_INLINE double sum_vector(D d, int64_t width, const Term& term) {
  return sum_vectors<1>(d, width,
                        [&](auto at) CRENEL_VECTOR_BODY { return std::array{term(at)}; })[0];
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
