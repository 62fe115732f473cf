#include "crenel/kernels/cpu/strided_loop.h"

#include <algorithm>
#include <cstring>

#include "crenel/kernels/cpu/convert.h"
#include "crenel/kernels/cpu/parallel.h"

namespace crenel::cpu {
namespace {

using Body = FunctionRef<void(const Block&)>;

/// Below this many columns the cost of starting a row outweighs that of its elements.
constexpr int64_t kShortRow = 8;
constexpr int64_t kStripLength = 256;
constexpr int64_t kTransposeTile = 64;
constexpr int64_t kSquare = 4;
constexpr int64_t kSharesPerGrain = 8;

struct Axis {
  int64_t size;
  std::array<int64_t, kMaxOperands> strides;
};

/// The loops that cover the operands, innermost first. There are at least two.
class LoopNest {
 public:
  LoopNest(std::span<const Array* const> inputs, const Array& out, const Block& origin)
      : origin_(origin) {
    collect_axes(inputs, out);
    merge_axes();
    while (axes_.size() < 2) axes_.push_back({1, {1}});
    pair_transposed_axes();
  }

  int64_t count() const {
    int64_t count = 1;
    for (const Axis& axis : axes_) count *= axis.size;
    return count;
  }

  /// Visits the elements [begin, end) of the nest's order.
  void visit(int64_t begin, int64_t end, Body body) const {
    const int64_t columns = axes_[0].size;
    while (begin < end) {
      Block block = origin_;
      const int64_t line = begin / columns;
      const int64_t column = begin % columns;
      const int64_t rows_left = axes_[1].size - line % axes_[1].size;
      block.columns = std::min(columns - column, end - begin);
      block.rows = block.columns < columns ? 1 : std::min(rows_left, (end - begin) / columns);
      place(block, line, column);
      visit_block(block, body);
      begin += block.rows * block.columns;
    }
  }

 private:
  void collect_axes(std::span<const Array* const> inputs, const Array& out) {
    for (int64_t from_end = 1; from_end <= out.dim(); ++from_end) {
      Axis axis{out.size(-from_end), {out.stride(-from_end)}};
      if (axis.size == 1 || axis.strides[0] == 0) continue;
      for (size_t k = 0; k < inputs.size(); ++k) {
        const Array& input = *inputs[k];
        const bool spans = from_end <= input.dim() && input.size(-from_end) != 1;
        axis.strides[k + 1] = spans ? input.stride(-from_end) : 0;
      }
      int64_t position = axes_.size();
      while (position > 0 && axes_[position - 1].strides[0] > axis.strides[0]) --position;
      axes_.insert(position, axis);
    }
  }

  void merge_axes() {
    for (int64_t a = axes_.size() - 1; a > 0; --a) {
      Axis& inner = axes_[a - 1];
      bool adjoins = true;
      for (int64_t k = 0; k < origin_.operands; ++k) {
        adjoins = adjoins && axes_[a].strides[k] == inner.strides[k] * inner.size;
      }
      if (!adjoins) continue;
      inner.size *= axes_[a].size;
      axes_.erase(a);
    }
  }

  /// If an input's memory runs along another axis than the output's, makes that axis the rows.
  void pair_transposed_axes() {
    for (int64_t k = 1; k < origin_.operands && !transposes_; ++k) {
      int64_t densest = 0;
      for (int64_t a = 1; a < axes_.size(); ++a) {
        const int64_t stride = axes_[a].strides[k];
        if (stride != 0 && stride < axes_[densest].strides[k]) densest = a;
      }
      transposes_ = densest != 0;
      if (transposes_) std::rotate(&axes_[1], &axes_[densest], &axes_[densest] + 1);
    }
  }

  void place(Block& block, int64_t line, int64_t column) const {
    std::array<int64_t, kMaxOperands> offsets{};
    for (int64_t a = 1; line != 0; line /= axes_[a++].size) {
      const int64_t index = line % axes_[a].size;
      for (int64_t k = 0; k < kMaxOperands; ++k) offsets[k] += index * axes_[a].strides[k];
    }
    for (int64_t k = 0; k < block.operands; ++k) {
      Plane& plane = block.planes[k];
      plane.column_stride = axes_[0].strides[k];
      plane.row_stride = axes_[1].strides[k];
      plane.data = plane.at(0, column) + offsets[k] * itemsize(plane.dtype);
    }
  }

  void visit_block(Block& block, Body body) const {
    if (block.columns < kShortRow && block.rows > block.columns) {
      std::swap(block.rows, block.columns);
      for (int64_t k = 0; k < block.operands; ++k) {
        std::swap(block.planes[k].row_stride, block.planes[k].column_stride);
      }
      block.for_each_part(kShortRow, kStripLength, body);
    } else if (transposes_) {
      block.for_each_part(kTransposeTile, block.rows < kShortRow ? kStripLength : kTransposeTile,
                          body);
    } else {
      body(block);
    }
  }

  const Block& origin_;
  SmallVector<Axis, 6> axes_;
  bool transposes_ = false;
};

/// The number of elements if the array is contiguous, and -1 if not.
int64_t contiguous_count(const Array& array) {
  int64_t count = 1;
  for (int64_t d = array.dim() - 1; d >= 0; --d) {
    if (array.strides()[d] != count && array.shape()[d] != 1) return -1;
    count *= array.shape()[d];
  }
  return count;
}

[[gnu::noinline]] void run_nest(std::span<const Array* const> inputs, const Array& out,
                                const Block& origin, int64_t grain, Body body) {
  if (out.numel() == 0) return;
  const LoopNest nest(inputs, out, origin);
  const int64_t count = nest.count();
  if (count <= grain) return nest.visit(0, count, body);
  // Threads get whole shares, so a finer share balances them better.
  parallel_for(count, std::max<int64_t>(grain / kSharesPerGrain, 1),
               [&](int64_t begin, int64_t end) { nest.visit(begin, end, body); });
}

using Words = uint32_t __attribute__((vector_size(16)));
using Square = std::array<Words, kSquare>;

/// Interleaves the first half of the words with the second. Doing so twice transposes them.
Square riffle(const Square& square) {
  const auto [a, b, c, d] = square;
  return {Words{a[0], c[0], a[1], c[1]}, Words{a[2], c[2], a[3], c[3]},
          Words{b[0], d[0], b[1], d[1]}, Words{b[2], d[2], b[3], d[3]}};
}

/// Copies 4-byte elements from contiguous columns to contiguous rows. Working in squares uses
/// several elements of a cache line before a stride that is a power of two can evict it.
[[gnu::flatten]] void transpose_words(Plane from, Plane to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += kSquare) {
    for (int64_t column = 0; column < columns; column += kSquare) {
      Square square;
#pragma GCC unroll 4
      for (int64_t i = 0; i < kSquare; ++i) {
        const uint32_t* source = from.row<uint32_t>(row) + (column + i) * from.column_stride;
        std::memcpy(&square[i], source, sizeof(Words));
      }
      square = riffle(riffle(square));
#pragma GCC unroll 4
      for (int64_t i = 0; i < kSquare; ++i) {
        std::memcpy(to.row<uint32_t>(row + i) + column, &square[i], sizeof(Words));
      }
    }
  }
}

}  // namespace

void Block::for_each_part(int64_t max_rows, int64_t max_columns, Body body) const {
  if (rows <= max_rows && columns <= max_columns) return body(*this);
  Block part = *this;
  for (int64_t row = 0; row < rows; row += max_rows) {
    part.rows = std::min(max_rows, rows - row);
    for (int64_t column = 0; column < columns; column += max_columns) {
      part.columns = std::min(max_columns, columns - column);
      for (int64_t k = 0; k < operands; ++k) part.planes[k].data = planes[k].at(row, column);
      body(part);
    }
  }
}

void for_each_block(std::span<const Array* const> inputs, const Array& out, int64_t grain,
                    Body body) {
  Block row;
  row.planes[0] = {out.data(), out.dtype(), 0, 1};
  row.operands = std::ssize(inputs) + 1;
  row.rows = 1;
  row.columns = contiguous_count(out);
  bool is_one_row = row.columns > 0 && row.columns <= grain;
  for (size_t k = 0; k < inputs.size(); ++k) {
    const int64_t count = contiguous_count(*inputs[k]);
    is_one_row = is_one_row && (count == row.columns || count == 1);
    row.planes[k + 1] = {inputs[k]->data(), inputs[k]->dtype(), 0, count == 1 ? 0 : 1};
  }
  if (is_one_row) return body(row);
  run_nest(inputs, out, row, grain, body);
}

void convert_plane(const Plane& from, const Plane& to, int64_t rows, int64_t columns) {
  const bool transposes = from.row_stride == 1 && to.column_stride == 1 && from.dtype == to.dtype;
  if (transposes && itemsize(to.dtype) == 4 && rows % kSquare == 0 && columns % kSquare == 0) {
    return transpose_words(from, to, rows, columns);
  }
  const Converter convert = converter(from.dtype, to.dtype);
  const int64_t from_step = from.row_stride * itemsize(from.dtype);
  const int64_t to_step = to.row_stride * itemsize(to.dtype);
  for (int64_t row = 0; row < rows; ++row) {
    convert(from.data + row * from_step, from.column_stride, to.data + row * to_step,
            to.column_stride, columns);
  }
}

}  // namespace crenel::cpu
