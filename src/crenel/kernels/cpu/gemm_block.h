#pragma once

#include <cstdint>

// One thread's share of a float or double matrix product.
namespace crenel::cpu::gemm {

template <class T>
struct Matrix {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// out = alpha * a * b + beta * addend, where a is [rows, depth] and b is [depth, columns].
template <class T>
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix<T> a;
  Matrix<T> b;
  Matrix<T> addend;  // Absent if its data is null.
  T alpha;
  T beta;
  T* out;
  int64_t out_stride;

  /// The sums run over this many terms at a time. With `as_dots`, it alone decides the bits.
  int64_t depth_step = 0;

  /// There is one row, and each element is summed across the lanes of a vector.
  bool as_dots = false;
};

/// A block that is a multiple of these wastes no part of a register tile on any instruction set.
inline constexpr int64_t kRowUnit = 6;
template <class T>
inline constexpr int64_t kColumnUnit = 256 / sizeof(T);

/// Where a's rows are not contiguous, this many are packed at a time.
inline constexpr int64_t kPackedRows = 16 * kRowUnit;

inline int64_t ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
inline int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

/// The elements of scratch memory that `multiply_block` needs; a whole number of cache lines.
template <class T>
int64_t scratch_size(const Product<T>& block) {
  const int64_t packed_a = block.a.column_stride == 1 ? 0 : kPackedRows;
  const int64_t packed_b = block.as_dots ? 1 : round_up(block.columns, kColumnUnit<T>);
  return round_up(block.depth_step * (packed_a + packed_b), kColumnUnit<T>);
}

/// Quickest if `depth_step` rows of b fit in the second-level cache.
void multiply_block(const Product<float>& block, float* scratch);
void multiply_block(const Product<double>& block, double* scratch);

}  // namespace crenel::cpu::gemm
