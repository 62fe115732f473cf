// The register tile of a float or double matrix product, and the packing of its right operand.

#if defined(CRENEL_KERNELS_CPU_GEMM_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_GEMM_TILE_INL_H_
#undef CRENEL_KERNELS_CPU_GEMM_TILE_INL_H_
#else
#define CRENEL_KERNELS_CPU_GEMM_TILE_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "crenel/kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::tile {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// The sums take three quarters of the registers: 32 on AVX-512 and Arm64, and 16 elsewhere.
inline constexpr int kRows = 6;
inline constexpr int kVectors = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <class T>
inline constexpr int64_t kColumns = kVectors* kLanes<T>;

/// A(row, k) is a[row * a_row_stride + k * a_k_stride], and B(k, column) is
/// b[k * b_row_stride + column], for k below `depth`. B is read in whole vectors, at any alignment.
template <class T>
struct Operands {
  const T* a;
  int64_t a_row_stride;
  int64_t a_k_stride;
  const T* b;
  int64_t b_row_stride;
  int64_t depth;
};

/// `multiply` for `rows` equal to kHeight or one less, and for exactly kWidth vectors.
template <int kHeight, int kWidth, class T, class Store>
HWY_INLINE void multiply_fixed(const Operands<T>& in, int64_t rows, const Store& store) {
  const Tag<T> d;
  Vector<T> sums[kHeight][kWidth];
  int64_t row_offsets[kHeight];
  HWY_UNROLL(8)
  for (int row = 0; row < kHeight; ++row) {
    row_offsets[row] = (row + 1 < kHeight ? row : rows - 1) * in.a_row_stride;
    HWY_UNROLL(4)
    for (int vector = 0; vector < kWidth; ++vector) sums[row][vector] = hn::Zero(d);
  }
  const T* a = in.a;
  const T* b = in.b;
  for (int64_t left = in.depth; left > 0; --left, a += in.a_k_stride, b += in.b_row_stride) {
    Vector<T> right[kWidth];
    HWY_UNROLL(4)
    for (int vector = 0; vector < kWidth; ++vector) {
      right[vector] = hn::LoadU(d, b + vector * kLanes<T>);
    }
    HWY_UNROLL(8)
    for (int row = 0; row < kHeight; ++row) {
      const Vector<T> factor = hn::Set(d, a[row_offsets[row]]);
      HWY_UNROLL(4)
      for (int vector = 0; vector < kWidth; ++vector) {
        sums[row][vector] = hn::MulAdd(factor, right[vector], sums[row][vector]);
      }
    }
  }
  HWY_UNROLL(8)
  for (int row = 0; row < kHeight; ++row) {
    if (row + 1 == kHeight && rows < kHeight) break;
    HWY_UNROLL(4)
    for (int vector = 0; vector < kWidth; ++vector) {
      store(int64_t{row}, vector * kLanes<T>, sums[row][vector]);
    }
  }
}

/// Multiplies 1 to kRows rows of A by 1 to kVectors vectors of B, and calls
/// `store(row, column, sums)` on each vector of the product; `column` is that of its first lane.
/// Each sum runs over k in order, so its bits do not depend on its place in a tile.
///
/// `store` is inlined up to 120 times: keep it small, and call this from few places. A lambda
/// needs HWY_ATTR.
template <int kWidth = kVectors, class T, class Store>
HWY_INLINE void multiply(const Operands<T>& in, int64_t rows, int64_t vectors, const Store& store) {
  if constexpr (kWidth > 1) {
    if (vectors < kWidth) return multiply<kWidth - 1>(in, rows, vectors, store);
  }
  // An odd height repeats its last row, which halves the code.
  if (rows > 4) return multiply_fixed<kRows, kWidth>(in, rows, store);
  if (rows > 2) return multiply_fixed<4, kWidth>(in, rows, store);
  multiply_fixed<2, kWidth>(in, rows, store);
}

/// For a product with one row or column, which would fill little of a tile.
template <class T>
T dot(const T* left, const T* right, int64_t count) {
  constexpr int kChains = 4;
  const Tag<T> d;
  Vector<T> sums[kChains] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  int64_t k = 0;
  while (k + kChains * kLanes<T> <= count) {
    HWY_UNROLL(4)
    for (auto& sum : sums) {
      sum = hn::MulAdd(hn::LoadU(d, left + k), hn::LoadU(d, right + k), sum);
      k += kLanes<T>;
    }
  }
  auto sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; k + kLanes<T> <= count; k += kLanes<T>) {
    sum = hn::MulAdd(hn::LoadU(d, left + k), hn::LoadU(d, right + k), sum);
  }
  T total = hn::GetLane(hn::SumOfLanes(d, sum));
  for (; k < count; ++k) total += left[k] * right[k];
  return total;
}

#if HWY_TARGET != HWY_SCALAR
/// The lanes in 128 bits, within which shuffles are cheap on every instruction set.
template <class T>
inline constexpr int kBlockLanes = 16 / sizeof(T);

/// Block i of the result starts at lines[i * kBlockLanes] + k.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_blocks(D d, const T* const* lines, int64_t k) {
  constexpr int kCount = hn::MaxLanes(D());
  if constexpr (kCount == kBlockLanes<T>) {
    return hn::LoadU(d, lines[0] + k);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, lines + kCount / 2, k), load_blocks(half, lines, k));
  }
}

/// Lane i of vectors[j] becomes lines[i][k + j], for j below kBlockLanes.
template <class T>
HWY_INLINE void load_transposed(const T* const* lines, int64_t k, Vector<T>* vectors) {
  const Tag<T> d;
  if constexpr (kBlockLanes<T> == 2) {
    const Vector<T> even = load_blocks(d, lines, k);
    const Vector<T> odd = load_blocks(d, lines + 1, k);
    vectors[0] = hn::InterleaveLower(d, even, odd);
    vectors[1] = hn::InterleaveUpper(d, even, odd);
  } else {
    Vector<T> lower[2];
    Vector<T> upper[2];
    HWY_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      const Vector<T> first = load_blocks(d, lines + i, k);
      const Vector<T> second = load_blocks(d, lines + i + 2, k);
      lower[i] = hn::InterleaveLower(d, first, second);
      upper[i] = hn::InterleaveUpper(d, first, second);
    }
    vectors[0] = hn::InterleaveLower(d, lower[0], lower[1]);
    vectors[1] = hn::InterleaveUpper(d, lower[0], lower[1]);
    vectors[2] = hn::InterleaveLower(d, upper[0], upper[1]);
    vectors[3] = hn::InterleaveUpper(d, upper[0], upper[1]);
  }
}
#endif

/// `pack` for one vector of columns, at any strides.
template <class T>
HWY_INLINE void pack_strided(const T* source, int64_t k_stride, int64_t column_stride,
                             int64_t depth, int64_t columns, T* panel, int64_t panel_stride) {
  int64_t k = 0;
#if HWY_TARGET != HWY_SCALAR
  if (k_stride == 1) {
    const Tag<T> d;
    const T* lines[kLanes<T>];
    HWY_UNROLL(16)
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      lines[lane] = source + std::min(lane, columns - 1) * column_stride;
    }
    const auto present = hn::FirstN(d, columns);
    for (; k + kBlockLanes<T> <= depth; k += kBlockLanes<T>) {
      Vector<T> vectors[kBlockLanes<T>];
      load_transposed(lines, k, vectors);
      HWY_UNROLL(4)
      for (int j = 0; j < kBlockLanes<T>; ++j) {
        hn::StoreU(hn::IfThenElseZero(present, vectors[j]), d, panel + (k + j) * panel_stride);
      }
    }
  }
#endif
  for (; k < depth; ++k) {
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      panel[k * panel_stride + lane] =
          lane < columns ? source[k * k_stride + lane * column_stride] : T{0};
    }
  }
}

/// panel[k * panel_stride + column] = source[k * k_stride + column * column_stride], for any
/// `depth` and `columns`, and zeros up to a whole vector of columns. Quick if either stride is 1.
template <class T>
HWY_NOINLINE void pack(const T* source, int64_t k_stride, int64_t column_stride, int64_t depth,
                       int64_t columns, T* panel, int64_t panel_stride) {
  if (column_stride == 1) {
    const Tag<T> d;
    const int64_t whole = columns / kLanes<T> * kLanes<T>;
    for (int64_t k = 0; k < depth; ++k, source += k_stride, panel += panel_stride) {
      for (int64_t column = 0; column < whole; column += kLanes<T>) {
        hn::StoreU(hn::LoadU(d, source + column), d, panel + column);
      }
      if (whole < columns) {
        hn::StoreU(load_first(d, source + whole, columns - whole), d, panel + whole);
      }
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += kLanes<T>) {
    pack_strided(source + column * column_stride, k_stride, column_stride, depth,
                 std::min(kLanes<T>, columns - column), panel + column, panel_stride);
  }
}

}  // namespace crenel::cpu::HWY_NAMESPACE::tile
HWY_AFTER_NAMESPACE();

#endif
