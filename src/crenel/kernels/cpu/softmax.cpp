// Softmax, its logarithm and cross-entropy. A row is shifted by its maximum, which is never added
// back to the log of the sum: the sum of the two would round the smaller one away.
#include <cmath>
#include <limits>

#include "crenel/core/error.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct SoftmaxRow {
  using D = hn::ScalableTag<T>;
  static constexpr D d{};

  /// May miss a NaN, which reaches the sum of the exponentials anyway.
  static T max(const T* x, int64_t width) {
    const auto lowest = hn::Set(d, -std::numeric_limits<T>::infinity());
    const int64_t lanes = hn::Lanes(d);
    auto best = lowest;
    int64_t i = 0;
    for (; i + 2 * lanes <= width; i += 2 * lanes) {
      best = hn::Max(best, hn::Max(hn::LoadU(d, x + i), hn::LoadU(d, x + i + lanes)));
    }
    for_each_vector(d, i, width, [&](auto at) CRENEL_VECTOR_BODY {
      best = hn::Max(best, at.within_row(at.load(x), lowest));
    });
    return hn::GetLane(hn::MaxOfLanes(d, best));
  }

  /// The sum of exp(x - shift), whose terms go to `terms` unless that is null.
  static double sum_exp(const T* x, int64_t width, T shift, T* terms) {
    return sum_vector(d, width, [=](auto at) CRENEL_VECTOR_BODY {
      const auto term = exp_nonpositive(d, hn::Sub(at.load(x), hn::Set(d, shift)));
      if (terms != nullptr) at.store(term, terms);
      return term;
    });
  }

  static void forward(bool log, const T* x, int64_t width, T* out) {
    const T shift = max(x, width);
    const double sum = sum_exp(x, width, shift, log ? nullptr : out);
    if (log) {
      const auto log_sum = splat(d, std::log(sum));
      for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY {
        at.store(hn::Sub(hn::Sub(at.load(x), hn::Set(d, shift)), log_sum), out);
      });
    } else {
      const auto scale = splat(d, 1 / sum);
      for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY {
        at.store(hn::Mul(at.load(out), scale), out);
      });
    }
  }

  static void backward(const T* grad, const T* result, int64_t width, T* out) {
    const auto mean = splat(d, sum_vector(d, width, [=](auto at) CRENEL_VECTOR_BODY {
                              return hn::Mul(at.load(grad), at.load(result));
                            }));
    for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY {
      at.store(hn::Mul(at.load(result), hn::Sub(at.load(grad), mean)), out);
    });
  }

  static void log_backward(const T* grad, const T* result, int64_t width, T* out) {
    const auto sum =
        splat(d, sum_vector(d, width, [=](auto at) CRENEL_VECTOR_BODY { return at.load(grad); }));
    for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY {
      at.store(hn::NegMulAdd(exp_nonpositive(d, at.load(result)), sum, at.load(grad)), out);
    });
  }

  static T loss(const T* logits, int64_t width, int64_t target, T* statistics) {
    const T shift = max(logits, width);
    statistics[0] = shift;
    statistics[1] = static_cast<T>(std::log(sum_exp(logits, width, shift, nullptr)));
    return statistics[1] - (logits[target] - shift);
  }

  static void loss_backward(T grad, const T* logits, int64_t width, int64_t target,
                            const T* statistics, T* out) {
    const auto shift = hn::Set(d, statistics[0]);
    const auto log_sum = hn::Set(d, statistics[1]);
    for_each_vector(d, 0, width, [&](auto at) CRENEL_VECTOR_BODY {
      const auto chance = exp_nonpositive(d, hn::Sub(hn::Sub(at.load(logits), shift), log_sum));
      at.store(hn::Mul(chance, hn::Set(d, grad)), out);
    });
    out[target] -= grad;
  }
};

void softmax_rows(bool log, const Array& input, const Array& out) {
  const int64_t width = input.size(1);
  for_each_row(input, [&]<class T>(T, int64_t r) {
    SoftmaxRow<T>::forward(log, row<T>(input, r), width, row<T>(out, r));
  });
}

void softmax_backward_rows(bool log, const Array& grad, const Array& result, const Array& out) {
  const int64_t width = result.size(1);
  for_each_row(result, [&]<class T>(T, int64_t r) {
    const auto backward = log ? SoftmaxRow<T>::log_backward : SoftmaxRow<T>::backward;
    backward(row<T>(grad, r), row<T>(result, r), width, row<T>(out, r));
  });
}

void cross_entropy_rows(const Array& logits, const Array& targets, int64_t ignore,
                        const Array& loss, const Array& statistics) {
  const int64_t width = logits.size(1);
  for_each_row(logits, [&]<class T>(T, int64_t r) {
    const int64_t target = *row<int64_t>(targets, r);
    T* saved = row<T>(statistics, r);
    if (target == ignore) {
      *row<T>(loss, r) = saved[0] = saved[1] = 0;
    } else {
      *row<T>(loss, r) = SoftmaxRow<T>::loss(row<T>(logits, r), width, target, saved);
    }
  });
}

void cross_entropy_backward_rows(const Array& grad, const Array& logits, const Array& targets,
                                 int64_t ignore, const Array& statistics, const Array& out) {
  const int64_t width = logits.size(1);
  for_each_row(logits, [&]<class T>(T, int64_t r) {
    const int64_t target = *row<int64_t>(targets, r);
    if (target == ignore) {
      std::fill_n(row<T>(out, r), width, T{0});
    } else {
      SoftmaxRow<T>::loss_backward(*row<T>(grad, r), row<T>(logits, r), width, target,
                                   row<T>(statistics, r), row<T>(out, r));
    }
  });
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(softmax_backward_rows);
HWY_EXPORT(cross_entropy_rows);
HWY_EXPORT(cross_entropy_backward_rows);

void check_targets(const Array& targets, int64_t classes, int64_t ignore) {
  for (int64_t r = 0; r < targets.size(0); ++r) {
    const int64_t target = *row<int64_t>(targets, r);
    CRENEL_CHECK(target == ignore || (target >= 0 && target < classes), IndexError, "target ",
                 target, " is out of bounds for ", classes, " classes. Use 0 <= target < ", classes,
                 ", or ignore_index (", ignore, ") to leave a sample out.");
  }
}

}  // namespace

void softmax(bool log, const Array& input, const Array& out) {
  if (out.numel() == 0) return;
  const DType dtype = compute_dtype(out.dtype());
  const Array wide = widened_output(out, dtype);
  HWY_DYNAMIC_DISPATCH(softmax_rows)(log, as_rows(input, dtype), wide);
  finish_output(wide, out);
}

void softmax_backward(bool log, const Array& grad, const Array& result, const Array& out) {
  if (out.numel() == 0) return;
  const DType dtype = compute_dtype(out.dtype());
  const Array wide = widened_output(out, dtype);
  const auto rows = HWY_DYNAMIC_DISPATCH(softmax_backward_rows);
  rows(log, as_rows(grad, dtype), as_rows(result, dtype), wide);
  finish_output(wide, out);
}

void cross_entropy(const Array& logits, const Array& targets, int64_t ignore, const Array& loss,
                   const Array& statistics) {
  check_targets(targets, logits.size(1), ignore);
  const DType dtype = statistics.dtype();
  const Array wide = widened_output(loss, dtype);
  const auto rows = HWY_DYNAMIC_DISPATCH(cross_entropy_rows);
  rows(as_rows(logits, dtype), targets, ignore, wide, statistics);
  finish_output(wide, loss);
}

void cross_entropy_backward(const Array& grad, const Array& logits, const Array& targets,
                            int64_t ignore, const Array& statistics, const Array& out) {
  check_targets(targets, logits.size(1), ignore);
  if (out.numel() == 0) return;
  const DType dtype = statistics.dtype();
  const Array wide = widened_output(out, dtype);
  const auto rows = HWY_DYNAMIC_DISPATCH(cross_entropy_backward_rows);
  rows(as_contiguous(grad, dtype), as_rows(logits, dtype), targets, ignore,
       as_rows(statistics, dtype), wide);
  finish_output(wide, out);
}

}  // namespace crenel::cpu
#endif
