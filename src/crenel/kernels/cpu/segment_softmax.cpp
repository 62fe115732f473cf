// Softmax down the segments of [A, N, B]. Where B is 1 a segment is a contiguous row. Otherwise
// vectors lie across the columns, and a segment is read row by row while it is in the cache.
#include "crenel/kernels/cpu/column_blocks.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"
#include "crenel/kernels/cpu/segment_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/segment_softmax.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/softmax_row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

/// A multiple of every vector's lanes, so that a number per column can be read in whole vectors.
constexpr int64_t kStrip = 256;
constexpr ColumnWork kWork{.cost = 4};

/// At most `kStrip` columns, of arrays whose rows all lie `stride` apart.
template <class T>
struct SoftmaxColumns {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};

  struct PerColumn {
    HWY_INLINE V operator[](int64_t column) const { return hn::Load(d, numbers + column); }
    HWY_INLINE void set(int64_t column, V v) { hn::Store(v, d, numbers + column); }

    HWY_ALIGN T numbers[kStrip];
  };

  /// Calls `body(place, offset of the row)` on rows [begin, end).
  template <class Body>
  HWY_INLINE void visit(int64_t begin, int64_t end, const Body& body) const {
    const int64_t width = columns;
    const int64_t step = stride;
    for (int64_t r = begin; r < end; ++r) {
      for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY { body(at, r * step); });
    }
  }

  HWY_INLINE void fill(PerColumn& each, T value) const {
    for (int64_t c = 0; c < columns; c += hn::Lanes(d)) each.set(c, hn::Set(d, value));
  }

  /// Blocks of a few rows are totalled in double, so that a long column of floats stays accurate.
  template <class Term>
  HWY_INLINE void sum(PerColumn& sums, const Term& term) const {
    constexpr int64_t kBlock = 64;
    double totals[kStrip];
    for (int64_t top = 0; top < rows; top += kBlock) {
      fill(sums, 0);
      visit(top, std::min(rows, top + kBlock), [&](auto at, int64_t row) CRENEL_VECTOR_BODY {
        sums.set(at.start, hn::Add(sums[at.start], term(at, row)));
      });
      if (rows <= kBlock) return;
#pragma omp simd
      for (int64_t c = 0; c < columns; ++c)
        totals[c] = (top == 0 ? 0 : totals[c]) + sums.numbers[c];
    }
    std::copy_n(totals, columns, sums.numbers);
  }

  template <bool kLog>
  void forward(const T* x, T* out) const {
    PerColumn shift;
    PerColumn total;
    fill(shift, -std::numeric_limits<T>::infinity());
    visit(0, rows, [&, x](auto at, int64_t row) CRENEL_VECTOR_BODY {
      shift.set(at.start, hn::Max(shift[at.start], at.load(x + row)));
    });
    // The next segment arrives from memory while the exponentials keep the core busy.
    const T* next = x + rows * stride;
    sum(total, [&, x, next, out](auto at, int64_t row) CRENEL_VECTOR_BODY {
      hwy::Prefetch(next + row + at.start);
      const V term = exp_nonpositive(d, hn::Sub(at.load(x + row), shift[at.start]));
      if (!kLog) at.store(term, out + row);
      return term;
    });
    for (int64_t c = 0; c < columns; c += hn::Lanes(d)) {
      total.set(c, kLog ? log(d, total[c]) : hn::Div(hn::Set(d, T{1}), total[c]));
    }
    visit(0, rows, [&, x, out](auto at, int64_t row) CRENEL_VECTOR_BODY {
      at.store(kLog ? hn::Sub(hn::Sub(at.load(x + row), shift[at.start]), total[at.start])
                    : hn::Mul(at.load(out + row), total[at.start]),
               out + row);
    });
  }

  template <bool kLog>
  void backward(const T* grad, const T* result, T* out) const {
    PerColumn total;
    sum(total, [=](auto at, int64_t row) CRENEL_VECTOR_BODY {
      hwy::Prefetch(out + row + at.start);
      return kLog ? at.load(grad + row) : hn::Mul(at.load(grad + row), at.load(result + row));
    });
    visit(0, rows, [&, grad, result, out](auto at, int64_t row) CRENEL_VECTOR_BODY {
      const V g = at.load(grad + row);
      const V y = at.load(result + row);
      at.store(kLog ? hn::NegMulAdd(exp_nonpositive(d, y), total[at.start], g)
                    : hn::Mul(y, hn::Sub(g, total[at.start])),
               out + row);
    });
  }

  int64_t rows;
  int64_t columns;
  int64_t stride;
};

/// Calls `body(strip, flat index of its first element)` on all of contiguous `out`.
template <class Body>
void for_each_strip(const Array& out, const Array& offsets, const Body& body) {
  const int64_t width = out.size(2);
  with_real_type(out.dtype(), [&]<class T>(T) {
    for_each_column_block(out.shape(), offsets, kWork, [&](const ColumnBlock& block) {
      const int64_t first = block.in<T>(out) - out.data<T>();
      for (int64_t c = 0; c < block.columns; c += kStrip) {
        body(SoftmaxColumns<T>{block.rows, std::min(kStrip, block.columns - c), width}, first + c);
      }
    });
  });
}

void softmax_segments(bool is_log, const Array& input, const Array& offsets, const Array& out) {
  for_each_strip(out, offsets, [&]<class T>(const SoftmaxColumns<T>& strip, int64_t first) {
    const T* x = input.data<T>() + first;
    T* y = out.data<T>() + first;
    if (strip.stride == 1) return SoftmaxRow<T>::forward(is_log, x, strip.rows, y);
    is_log ? strip.template forward<true>(x, y) : strip.template forward<false>(x, y);
  });
}

void softmax_backward_segments(bool is_log, const Array& grad, const Array& result,
                               const Array& offsets, const Array& out) {
  for_each_strip(out, offsets, [&]<class T>(const SoftmaxColumns<T>& strip, int64_t first) {
    const T* g = grad.data<T>() + first;
    const T* y = result.data<T>() + first;
    T* to = out.data<T>() + first;
    const auto by_row = is_log ? SoftmaxRow<T>::log_backward : SoftmaxRow<T>::backward;
    if (strip.stride == 1) return by_row(g, y, strip.rows, to);
    is_log ? strip.template backward<true>(g, y, to) : strip.template backward<false>(g, y, to);
  });
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(softmax_segments);
HWY_EXPORT(softmax_backward_segments);

}  // namespace

void segment_softmax(bool log, const Array& input, const Array& offsets, const Array& out) {
  const DType dtype = compute_dtype(out.dtype());
  const Array wide = widened_output(out, dtype);
  HWY_DYNAMIC_DISPATCH(softmax_segments)(log, as_contiguous(input, dtype), offsets, wide);
  finish_output(wide, out);
}

void segment_softmax_backward(bool log, const Array& grad, const Array& result,
                              const Array& offsets, const Array& out) {
  const DType dtype = compute_dtype(out.dtype());
  const Array wide = widened_output(out, dtype);
  const auto segments = HWY_DYNAMIC_DISPATCH(softmax_backward_segments);
  segments(log, as_contiguous(grad, dtype), as_contiguous(result, dtype), offsets, wide);
  finish_output(wide, out);
}

}  // namespace crenel::cpu
#endif
