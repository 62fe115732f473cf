#pragma once

#include "crenel/core/array.h"
#include "crenel/core/function_ref.h"

namespace crenel::cpu {

/// Adjacent columns of one segment of dim 1 of [A, N, B]. It is never empty.
struct ColumnBlock {
  /// Its first element in an array of that shape.
  template <class T>
  T* in(const Array& array) const {
    return at<T>(array, first_row);
  }

  /// The same sheet and column in any other row.
  template <class T>
  T* at(const Array& array, int64_t row) const {
    return reinterpret_cast<T*>(array.storage()->data()) + array.offset() +
           sheet * array.stride(0) + row * array.stride(1) + first_column * array.stride(2);
  }

  int64_t sheet;
  int64_t segment;
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

struct ColumnWork {
  /// What an element costs, in elements of a light pass.
  int64_t cost = 1;

  /// Blocks start at a multiple of this many columns.
  int64_t together = 16;
};

/// Calls `body` in parallel on blocks that cover `shape`. Absent `offsets` mean one segment.
/// Threads get equal numbers of elements, so they share the columns of a long segment.
void for_each_column_block(const Shape& shape, const Array& offsets, ColumnWork work,
                           FunctionRef<void(const ColumnBlock&)> body);

}  // namespace crenel::cpu
