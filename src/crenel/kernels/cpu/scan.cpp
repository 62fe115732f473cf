#include <cmath>
#include <complex>

#include "crenel/kernels/cpu/column_blocks.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/order.h"
#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {
namespace {

using Complex = std::complex<double>;

template <class T>
using Running = std::conditional_t<std::is_same_v<T, float>, double, T>;

/// The order in which dim 1 is walked.
struct Path {
  const Array& offsets;
  bool reverse;
};

/// Walks contiguous arrays of this shape. A column's state is `start(i)` at the first element of a
/// segment and `step(state, i)` after that, and `store(state, i)` sees each. `i` is a flat index.
template <class Start, class Step, class Store>
void walk(const Shape& shape, const Path& path, const Start& start, const Step& step,
          const Store& store) {
  constexpr int64_t kStrip = 512;
  const int64_t width = shape[2];
  const int64_t stride = path.reverse ? -width : width;
  const auto walk_column = [&](int64_t i, int64_t count) {
    auto state = start(i);
    store(state, i);
    for (int64_t n = 1; n < count; ++n) {
      i += stride;
      state = step(state, i);
      store(state, i);
    }
  };
  const auto walk_strip = [&](int64_t i, int64_t count, int64_t columns) {
    decltype(start(i)) states[kStrip];
    for (int64_t b = 0; b < columns; ++b) store(states[b] = start(i + b), i + b);
    for (int64_t n = 1; n < count; ++n) {
      i += stride;
#pragma omp simd
      for (int64_t b = 0; b < columns; ++b) store(states[b] = step(states[b], i + b), i + b);
    }
  };
  for_each_column_block(shape, path.offsets, {}, [&](const ColumnBlock& block) {
    const int64_t row = block.first_row + (path.reverse ? block.rows - 1 : 0);
    const int64_t first = (block.sheet * shape[1] + row) * width + block.first_column;
    if (width == 1) return walk_column(first, block.rows);
    for (int64_t b = 0; b < block.columns; b += kStrip) {
      walk_strip(first + b, block.rows, std::min(kStrip, block.columns - b));
    }
  });
}

/// out[i] starts as first[i], and goes on as `step(running, i)`.
template <class T, class Step>
void accumulate(const Path& path, const T* first, const Array& out, const Step& step) {
  T* results = out.data<T>();
  walk(
      out.shape(), path, [=](int64_t i) { return Running<T>(first[i]); }, step,
      [=](Running<T> running, int64_t i) { results[i] = static_cast<T>(running); });
}

template <class Body>
void with_inexact_type(DType compute, const Body& body) {
  compute == DType::Complex128 ? body(Complex()) : with_real_type(compute, body);
}

template <class T>
T log_add_exp(T a, T b) {
  if (std::real(a) < std::real(b)) std::swap(a, b);
  if (std::isinf(std::real(a)) && !std::isnan(std::real(b))) return a;
  if constexpr (std::is_same_v<T, Complex>) {
    return a + std::log(1.0 + std::exp(b - a));
  } else {
    return a + std::log1p(std::exp(b - a));
  }
}

template <class T>
void scan_as(Scan op, const Path& path, const T* x, const Array& out) {
  using R = Running<T>;
  if (op == Scan::sum) {
    accumulate(path, x, out, [x](R total, int64_t i) { return total + R(x[i]); });
  } else if (op == Scan::prod) {
    accumulate(path, x, out, [x](R total, int64_t i) { return total * R(x[i]); });
  } else if constexpr (!std::is_integral_v<T>) {
    accumulate(path, x, out, [x](R total, int64_t i) { return log_add_exp(total, R(x[i])); });
  }
}

template <class T>
void find_extremes(Reduce op, const T* x, const Array& offsets, const Array& out) {
  struct Extreme {
    T value;
    int64_t position;
    int64_t seen;
  };
  const auto step = [x, op](const Extreme& best, int64_t i) {
    const bool wins =
        std::isnan(x[i]) || (op == Reduce::max ? x[i] >= best.value : x[i] <= best.value);
    return Extreme{wins ? x[i] : best.value, wins ? best.seen : best.position, best.seen + 1};
  };
  int64_t* positions = out.data<int64_t>();
  walk(
      out.shape(), {offsets, false},
      [x](int64_t i) {
        return Extreme{x[i], 0, 1};
      },
      step, [positions](const Extreme& best, int64_t i) { positions[i] = best.position; });
}

}  // namespace

void scan(Scan op, bool reverse, const Array& input, const Array& offsets, const Array& out) {
  const DType compute = compute_dtype(out.dtype());
  const Array source = as_contiguous(input, compute);
  const Array results = widened_output(out, compute);
  const auto run = [&]<class T>(T) { scan_as(op, {offsets, reverse}, source.data<T>(), results); };
  // Unsigned overflow is defined, and wraps as the signed types do.
  compute == DType::Int64 ? run(uint64_t{}) : with_inexact_type(compute, run);
  finish_output(results, out);
}

void recurrence(bool reverse, const Array& factors, const Array& terms, const Array& offsets,
                const Array& out) {
  const DType compute = compute_dtype(out.dtype());
  const Array packed_factors = as_contiguous(factors, compute);
  const Array packed_terms = as_contiguous(terms, compute);
  const Array results = widened_output(out, compute);
  with_inexact_type(compute, [&]<class T>(T) {
    using R = Running<T>;
    const T* a = packed_factors.data<T>();
    const T* b = packed_terms.data<T>();
    accumulate({offsets, reverse}, b, results,
               [=](R last, int64_t i) { return R(a[i]) * last + R(b[i]); });
  });
  finish_output(results, out);
}

void arg_scan(Reduce op, const Array& input, const Array& offsets, const Array& out) {
  const DType compute = compute_dtype(input.dtype());
  const Array source = as_contiguous(input, compute);
  const auto run = [&]<class T>(T) { find_extremes(op, source.data<T>(), offsets, out); };
  compute == DType::Int64 ? run(int64_t{}) : with_real_type(compute, run);
}

}  // namespace crenel::cpu
