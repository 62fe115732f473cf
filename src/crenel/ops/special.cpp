#include "crenel/ops/special.h"

#include <cmath>

#include "crenel/core/error.h"
#include "crenel/core/limits.h"
#include "crenel/ops/complex.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/pointwise.h"

namespace crenel {
namespace {

constexpr PointwiseRow real_function(PointwiseOp op, const char* name) {
  return {op, name, PointwiseRow::Result::Float, PointwiseRow::Accepts::Ordered};
}

}  // namespace

Tensor positive(const Tensor& input) {
  const OpScope op("positive");
  CRENEL_CHECK(input.dtype() != DType::Bool, RuntimeError, "a bool tensor has no sign.");
  return input;
}

Tensor polygamma(int64_t n, const Tensor& input, const Into& into) {
  const OpScope op("polygamma");
  // The kernel gets the order as a float32, which must hold it and the next few exactly.
  constexpr int64_t kHighest = 1 << 20;
  CRENEL_CHECK(n >= 0 && n <= kHighest, RuntimeError, "the order must be from 0 to ", kHighest,
               ", not ", n, ".");
  if (n == 0) return digamma(input, into);
  return pointwise(real_function(PointwiseOp::polygamma, "polygamma"), {input, n}, into);
}

Tensor logit(const Tensor& input, std::optional<double> eps, const Into& into) {
  const OpScope op("logit");
  constexpr PointwiseRow kLogit = real_function(PointwiseOp::logit, "logit");
  // As in PyTorch, a negative eps means none.
  if (!eps || *eps < 0) return pointwise(kLogit, {input}, into);
  const DType dtype = result_type({input, *eps});
  return compute_into(into, [&] {
    const Tensor x = to(input, widened(dtype));
    // Not `clamp`: if eps is above 1/2 the bounds cross, and here the lower one then comes first.
    return to(pointwise(kLogit, {where(lt(x, *eps), *eps, clamp_max(x, 1 - *eps))}), dtype);
  });
}

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf, const Into& into) {
  const OpScope op("nan_to_num");
  const auto replace = [&](const Tensor& x) {
    const double largest = float_limits(x.dtype()).max;
    const Tensor lowered = where(eq(x, INFINITY), posinf.value_or(largest), x);
    const Tensor bounded = where(eq(x, -INFINITY), neginf.value_or(-largest), lowered);
    return where(isnan(x), nan.value_or(0), bounded);
  };
  return compute_into(into, [&] {
    if (is_complex(input.dtype())) return complex(replace(real(input)), replace(imag(input)));
    return is_floating(input.dtype()) ? replace(input) : clone(input);
  });
}

}  // namespace crenel
