#include "crenel/ops/special.h"

#include "crenel/core/error.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/pointwise.h"

namespace crenel {
namespace {

constexpr PointwiseRow real_function(PointwiseOp op, const char* name) {
  return {op, name, PointwiseRow::Result::Float, PointwiseRow::Accepts::Ordered};
}

}  // namespace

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
    return to(pointwise(kLogit, {clamp(to(input, widened(dtype)), *eps, 1 - *eps)}), dtype);
  });
}

}  // namespace crenel
