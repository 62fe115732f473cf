#include "crenel/ops/derivatives.h"

#include "crenel/ops/derivatives/rules.h"
#include "crenel/ops/pointwise.h"

namespace crenel {

Tensor conjugate(const Tensor& tensor) {
  return tensor.defined() && is_complex(tensor.dtype()) ? conj_physical(tensor) : tensor;
}

Partials partials_of(PointwiseOp op) {
  for (const auto family : {rules::of_arithmetic, rules::of_activation, rules::of_function}) {
    if (const auto partials = family(op)) return *partials;
  }
  CRENEL_FAIL(NotImplementedError, "pointwise op ", static_cast<int>(op), " has no derivative.");
}

}  // namespace crenel
