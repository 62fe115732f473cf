#pragma once

#include <cstdint>
#include <utility>

#include "crenel/kernels/cpu/gemm_block.h"

namespace crenel::cpu::gemm {

inline constexpr int64_t kCacheLine = 64;

/// Fetches a matrix into the second-level cache a little at a time, between tiles. The processor's
/// own prefetcher starts afresh on each short row, and the tiles would wait for it.
class Lookahead {
 public:
  /// Covers the matrix in `calls` calls of `advance`, if its rows or its columns are contiguous.
  template <class T>
  void aim(Matrix<T> matrix, int64_t rows, int64_t columns, int64_t calls) {
    if (matrix.column_stride != 1) {
      matrix = matrix.transposed();
      std::swap(rows, columns);
    }
    rows_left_ = matrix.column_stride == 1 && columns > 0 ? rows : 0;
    if (rows_left_ == 0) return;
    row_ = reinterpret_cast<const char*>(matrix.data);
    row_stride_ = matrix.row_stride * sizeof(T);
    // One line more than fits, for a row that starts inside a line.
    row_bytes_ = (columns * sizeof(T) / kCacheLine + 1) * kCacheLine;
    offset_ = 0;
    lines_per_call_ = divide_up(rows * (row_bytes_ / kCacheLine), calls);
  }

  [[gnu::always_inline]] void advance() {
    for (int64_t line = 0; line < lines_per_call_ && rows_left_ > 0; ++line) {
      __builtin_prefetch(row_ + offset_, /*for writing*/ 0, /*second level*/ 2);
      offset_ += kCacheLine;
      if (offset_ == row_bytes_) {
        offset_ = 0;
        row_ += row_stride_;
        --rows_left_;
      }
    }
  }

 private:
  const char* row_ = nullptr;
  int64_t offset_ = 0;
  int64_t rows_left_ = 0;
  int64_t row_stride_ = 0;
  int64_t row_bytes_ = 0;
  int64_t lines_per_call_ = 0;
};

}  // namespace crenel::cpu::gemm
