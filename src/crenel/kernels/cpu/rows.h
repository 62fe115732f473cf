#pragma once

#include <algorithm>
#include <cstdint>

#include "crenel/core/array.h"
#include "crenel/kernels/cpu/parallel.h"

// What the kernels that work row by row share.
namespace crenel::cpu {

/// A light pass over fewer elements than this is over before a second thread could join it.
inline constexpr int64_t kElementsPerThread = 32768;

/// How many rows of `width` elements are worth a thread.
constexpr int64_t rows_per_thread(int64_t width) {
  return divide_up(kElementsPerThread, std::max<int64_t>(width, 1));
}

/// Where entry `index` of the first dim starts. `T` is the array's element type.
template <class T>
T* row(const Array& array, int64_t index) {
  return reinterpret_cast<T*>(array.storage()->data()) + array.offset() + index * array.stride(0);
}

/// Calls `body` with a float or a double, as `dtype` is float32 or float64.
template <class Body>
void with_real_type(DType dtype, const Body& body) {
  dtype == DType::Float32 ? body(float{}) : body(double{});
}

/// In elements of a light pass: normalising a row takes several passes, each slow to start.
constexpr int64_t row_cost(int64_t width) { return 4 * (width + 32); }

/// Calls `body(T{}, index)` in parallel for each row of float32 or float64 [R, C].
template <class Body>
void for_each_row(const Array& rows, const Body& body) {
  with_real_type(rows.dtype(), [&](auto zero) {
    parallel_for(rows.size(0), rows_per_thread(row_cost(rows.size(1))),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t index = begin; index < end; ++index) body(zero, index);
                 });
  });
}

/// `parallel_for` over `sheets` ranges of `length` items laid end to end: calls
/// `body(sheet, begin, end)` on each thread's share of each.
template <class Body>
void parallel_sheets(int64_t sheets, int64_t length, int64_t grain, const Body& body) {
  parallel_for(sheets * length, grain, [&](int64_t begin, int64_t end) {
    for (int64_t sheet = begin / length; sheet * length < end; ++sheet) {
      const int64_t start = sheet * length;
      body(sheet, std::max<int64_t>(begin - start, 0), std::min(end - start, length));
    }
  });
}

}  // namespace crenel::cpu
