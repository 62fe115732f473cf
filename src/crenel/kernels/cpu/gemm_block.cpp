#include "crenel/kernels/cpu/gemm_block.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/gemm_block.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "crenel/kernels/cpu/gemm_tile-inl.h"

// Note [Order of the product's loops]
//
// A block of B is packed into panels, each as wide as a tile, and stays in the second-level cache.
// A strip of A, as high as a tile, stays in the first and meets every panel in turn. So A is read
// in place, B and the output are walked in address order, and a stride that is a power of two
// brings only one strip's rows into the same cache set.

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

using gemm::Matrix;
using gemm::Product;
using tile::kColumns;
using tile::kLanes;
using tile::kRows;

static_assert(gemm::kRowUnit == kRows && gemm::kColumnUnit<float> % kColumns<float> == 0);

/// Fetches a matrix into the cache a little at a time. The processor's own prefetcher starts afresh
/// on each short row, and the tiles would wait for it.
class Lookahead {
 public:
  Lookahead() = default;

  /// Takes `calls` calls of `advance` over `count` runs of `length` elements, `stride` apart.
  template <class T>
  Lookahead(const T* start, int64_t count, int64_t stride, int64_t length, int64_t calls)
      : run_(reinterpret_cast<const char*>(start)),
        runs_left_(count),
        stride_(stride * sizeof(T)),
        length_(length * sizeof(T)),
        lines_per_call_(gemm::ceil_div(count * (length_ / kLine + 1), calls)) {}

  HWY_INLINE void advance() {
    for (int64_t line = 0; line < lines_per_call_ && runs_left_ > 0; ++line) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += kLine;
      if (offset_ > length_) {
        offset_ = 0;
        run_ += stride_;
        --runs_left_;
      }
    }
  }

 private:
  static constexpr int64_t kLine = 64;
  const char* run_ = nullptr;
  int64_t runs_left_ = 0;
  int64_t stride_ = 0;
  int64_t length_ = 0;
  int64_t lines_per_call_ = 0;
  int64_t offset_ = 0;
};

/// out = alpha * sums + addend, in whole vectors.
template <class T>
struct TileTarget {
  T alpha;
  const T* addend;
  int64_t addend_stride;
  T* out;
  int64_t out_stride;
};

template <class T>
HWY_NOINLINE void multiply_tile(const tile::Operands<T>& in, int64_t rows, int64_t vectors,
                                const TileTarget<T>& target) {
  const tile::Tag<T> d;
  const TileTarget<T> to = target;
  tile::multiply(in, rows, vectors, [&](int64_t row, int64_t column, auto sums) HWY_ATTR {
    const auto addend = hn::LoadU(d, to.addend + row * to.addend_stride + column);
    hn::StoreU(hn::MulAdd(hn::Set(d, to.alpha), sums, addend), d,
               to.out + row * to.out_stride + column);
  });
}

/// A tile that ends inside a vector, or whose addend must be gathered or scaled.
template <class T>
HWY_NOINLINE void multiply_staged_tile(const tile::Operands<T>& in, int64_t rows, int64_t columns,
                                       const Matrix<T>& addend, T beta,
                                       const TileTarget<T>& target) {
  const tile::Tag<T> d;
  const int64_t vectors = gemm::ceil_div(columns, kLanes<T>);
  HWY_ALIGN T stage[kRows * kColumns<T>];
  tile::pack(addend.data, addend.row_stride, addend.column_stride, rows, columns, stage,
             kColumns<T>);
  for (int64_t row = 0; row < rows && beta != 1; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      T* lanes = stage + row * kColumns<T> + column;
      hn::Store(hn::Mul(hn::Set(d, beta), hn::Load(d, lanes)), d, lanes);
    }
  }
  multiply_tile<T>(in, rows, vectors, {target.alpha, stage, kColumns<T>, stage, kColumns<T>});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      store_first(hn::Load(d, stage + row * kColumns<T> + column), d,
                  target.out + row * target.out_stride + column,
                  std::min(kLanes<T>, columns - column));
    }
  }
}

/// Packs b into panels of [depth, kColumns].
template <class T>
void pack_panels(const Matrix<T>& b, int64_t depth, int64_t columns, T* panels) {
  // A few rows at a time, where rows are contiguous, so that memory is read nearly in order.
  const int64_t step = b.column_stride == 1 ? 8 : depth;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t column = 0; column < columns; column += kColumns<T>) {
      tile::pack(b.from(k, column).data, b.row_stride, b.column_stride, std::min(step, depth - k),
                 std::min(kColumns<T>, columns - column), panels + column * depth + k * kColumns<T>,
                 kColumns<T>);
    }
  }
}

/// Packs a into strips of [depth, kRows].
template <class T>
void pack_strips(const Matrix<T>& a, int64_t rows, int64_t depth, T* strips) {
  const int64_t whole = a.row_stride == 1 ? rows / kRows * kRows : 0;
  for (int64_t k = 0; k < depth; ++k) {
    const T* source = a.from(0, k).data;
    T* target = strips + k * kRows;
    for (int64_t row = 0; row < whole; row += kRows) {
      std::memcpy(target + row * depth, source + row, kRows * sizeof(T));
    }
    for (int64_t row = whole; row < rows; ++row) {
      target[row / kRows * kRows * depth + row % kRows] = source[row * a.row_stride];
    }
  }
}

/// Rows [row, row + rows) of the step's output.
template <class T>
void multiply_strip(const Product<T>& step, const Matrix<T>& strip, int64_t row, int64_t rows,
                    const T* panels, Lookahead& next_rows) {
  // Adding a negative zero changes nothing, not even the sign of a zero.
  static constexpr auto kNothing = [] {
    std::array<T, kColumns<T>> zeros{};
    zeros.fill(-T{0});
    return zeros;
  }();
  const bool plain_addend = step.addend.column_stride == 1 && step.beta == 1;
  tile::Operands<T> in{strip.data, strip.row_stride, strip.column_stride,
                       panels,     kColumns<T>,      step.depth};
  for (int64_t column = 0; column < step.columns; column += kColumns<T>) {
    const int64_t columns = std::min(kColumns<T>, step.columns - column);
    const Matrix<T> addend =
        step.addend.data ? step.addend.from(row, column) : Matrix<T>{kNothing.data(), 0, 1};
    const TileTarget<T> target{step.alpha, addend.data, addend.row_stride,
                               step.out + row * step.out_stride + column, step.out_stride};
    in.b = panels + column * step.depth;
    next_rows.advance();
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < kColumns<T>; j += 64 / sizeof(T)) {
        __builtin_prefetch(target.out + i * step.out_stride + j, 1);
      }
    }
    if (columns % kLanes<T> == 0 && (plain_addend || !step.addend.data)) {
      multiply_tile(in, rows, columns / kLanes<T>, target);
    } else {
      multiply_staged_tile(in, rows, columns, addend, step.addend.data ? step.beta : 1, target);
    }
  }
}

/// See Note [Order of the product's loops].
template <class T>
void multiply_by_tiles(const Product<T>& step, T* scratch) {
  T* const panels = scratch;
  T* const strips = scratch + step.depth * gemm::round_up(step.columns, kColumns<T>);
  pack_panels(step.b, step.depth, step.columns, panels);
  const bool packs_a = step.a.column_stride != 1;
  const int64_t height = packs_a ? gemm::kPackedRows : kRows;
  const int64_t tiles = height / kRows * gemm::ceil_div(step.columns, kColumns<T>);
  for (int64_t first = 0; first < step.rows; first += height) {
    const int64_t end = std::min(first + height, step.rows);
    const int64_t next = std::min(height, step.rows - end);
    const T* start = step.a.from(end, 0).data;
    Lookahead next_rows =
        packs_a ? Lookahead(start, next ? step.depth : 0, step.a.column_stride, next, tiles)
                : Lookahead(start, next, step.a.row_stride, step.depth, tiles);
    if (packs_a) pack_strips(step.a.from(first, 0), end - first, step.depth, strips);
    for (int64_t row = first; row < end; row += kRows) {
      const Matrix<T> strip =
          packs_a ? Matrix<T>{strips + (row - first) * step.depth, 1, kRows} : step.a.from(row, 0);
      multiply_strip(step, strip, row, std::min<int64_t>(kRows, end - row), panels, next_rows);
    }
  }
}

template <class T>
const T* gathered(const T* source, int64_t stride, int64_t count, T* scratch) {
  if (stride == 1) return source;
  for (int64_t i = 0; i < count; ++i) scratch[i] = source[i * stride];
  return scratch;
}

template <class T>
T dot(const T* left, const T* right, int64_t count) {
  constexpr int kChains = 4;
  const tile::Tag<T> d;
  tile::Vector<T> sums[kChains] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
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

template <class T>
void multiply_by_dots(const Product<T>& step, T* scratch) {
  const T* row = gathered(step.a.data, step.a.column_stride, step.depth, scratch + step.depth);
  for (int64_t column = 0; column < step.columns; ++column) {
    const T* other = gathered(step.b.from(0, column).data, step.b.row_stride, step.depth, scratch);
    const T addend = step.addend.data ? step.beta * *step.addend.from(0, column).data : -T{0};
    step.out[column] = step.alpha * dot(row, other, step.depth) + addend;
  }
}

template <class T>
void multiply_in_steps(const Product<T>& block, T* scratch) {
  Product<T> step = block;
  int64_t k = 0;
  do {
    step.depth = std::min(block.depth_step, block.depth - k);
    step.a = block.a.from(0, k);
    step.b = block.b.from(k, 0);
    block.as_dots ? multiply_by_dots(step, scratch) : multiply_by_tiles(step, scratch);
    step.addend = {block.out, block.out_stride, 1};
    step.beta = 1;
    k += step.depth;
  } while (k < block.depth);
}

}  // namespace

void multiply_float_block(const Product<float>& block, float* scratch) {
  multiply_in_steps(block, scratch);
}

void multiply_double_block(const Product<double>& block, double* scratch) {
  multiply_in_steps(block, scratch);
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {

HWY_EXPORT(multiply_float_block);
HWY_EXPORT(multiply_double_block);

void gemm::multiply_block(const Product<float>& block, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_float_block)(block, scratch);
}

void gemm::multiply_block(const Product<double>& block, double* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_double_block)(block, scratch);
}

}  // namespace crenel::cpu
#endif
