#include <cmath>
#include <numeric>

#include "crenel/kernels/cpu/index_kernels.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {
namespace {

/// With NaN last.
template <class T>
bool precedes(T a, T b) {
  return !(a >= b) & !std::isnan(a);
}

/// Calls `body` with the narrowest of the types that can stand for `dtype`, and that type's dtype.
template <class Body>
void with_ordered_type(DType dtype, const Body& body) {
  if (dtype == DType::Int64) return body(int64_t{}, dtype);
  if (dtype == DType::Float64) return body(double{}, dtype);
  is_floating(dtype) ? body(float{}, DType::Float32) : body(int32_t{}, DType::Int32);
}

/// Bisects for several values in step and without a branch, so that their loads overlap.
template <int64_t kLanes, class T, class IsBefore>
void bisect(const T* sorted, int64_t size, int64_t step, const T* values, int64_t* out,
            IsBefore is_before) {
  int64_t first[kLanes] = {};
  for (int64_t left = size; left > 0;) {
    const int64_t half = left / 2;
    const int64_t skipped = left - half;
    for (int64_t i = 0; i < kLanes; ++i) {
      first[i] += skipped & -int64_t{is_before(sorted[(first[i] + half) * step], values[i])};
    }
    left = half;
  }
  std::copy_n(first, kLanes, out);
}

template <class T, class IsBefore>
void search_rows(const Array& sorted, const Array& values, const Array& out, IsBefore is_before) {
  constexpr int64_t kLanes = 8;
  constexpr int64_t kSearchesPerThread = 2048;
  const int64_t size = sorted.size(1);
  const int64_t step = sorted.stride(1);
  parallel_sheets(out.size(0), out.size(1), kSearchesPerThread,
                  [&](int64_t g, int64_t at, int64_t end) {
                    const T* table = row<T>(sorted, g);
                    const T* value = row<T>(values, g);
                    int64_t* found = row<int64_t>(out, g);
                    for (; at + kLanes <= end; at += kLanes)
                      bisect<kLanes>(table, size, step, value + at, found + at, is_before);
                    for (; at < end; ++at)
                      bisect<1>(table, size, step, value + at, found + at, is_before);
                  });
}

}  // namespace

void search_sorted(const Array& sorted, const Array& values, bool right, const Array& out) {
  if (out.numel() == 0) return;
  with_ordered_type(sorted.dtype(), [&]<class T>(T /*zero*/, DType dtype) {
    const Array table = sorted.dtype() == dtype ? sorted : converted_copy(sorted, dtype);
    const Array rows = as_rows(values, dtype);
    if (right) {
      search_rows<T>(table, rows, out, [](T entry, T value) { return !precedes(value, entry); });
    } else {
      search_rows<T>(table, rows, out, [](T entry, T value) { return precedes(entry, value); });
    }
  });
}

void order_rows(const Array& rows, const Array& out) {
  with_ordered_type(rows.dtype(), [&]<class T>(T /*zero*/, DType dtype) {
    const Array table = as_rows(rows, dtype);
    const int64_t width = table.size(1);
    const auto is_before = [&](int64_t a, int64_t b) {
      const T* first = row<T>(table, a);
      const T* second = row<T>(table, b);
      return std::lexicographical_compare(first, first + width, second, second + width,
                                          [](T x, T y) { return precedes(x, y); });
    };
    int64_t* order = out.data<int64_t>();
    std::iota(order, order + out.numel(), int64_t{0});
    // One sort serves every type, which keeps the build quick.
    std::stable_sort(order, order + out.numel(), FunctionRef<bool(int64_t, int64_t)>(is_before));
  });
}

}  // namespace crenel::cpu
