#include "crenel/core/error.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/softmax_row-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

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
