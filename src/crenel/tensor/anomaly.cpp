#include "crenel/tensor/anomaly.h"

#include <array>
#include <atomic>

#include "crenel/kernels/backend.h"
#include "crenel/kernels/pointwise_op.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/value.h"

namespace crenel {
namespace {

std::atomic<std::string (*)()> call_site_describer{nullptr};
std::atomic<bool> checks_nan{true};

}  // namespace

AnomalyMode AnomalyMode::current() {
  return {call_site_describer.load(std::memory_order_relaxed),
          checks_nan.load(std::memory_order_relaxed)};
}

void AnomalyMode::set(AnomalyMode mode) {
  call_site_describer = mode.describe_call_site;
  checks_nan = mode.check_nan;
}

bool holds_nan(const Tensor& tensor) {
  const Array& array = physical_array(*tensor.value());
  const Array flags = Array::empty(array.shape(), DType::Bool, array.device());
  backend_for(array.device())
      .pointwise(PointwiseOp::isnan, compute_dtype(array.dtype()), std::array{&array}, flags);
  return item(prim::sum(Tensor(flags), all_dims(flags.dim()), false, DType::Int64)).to_int() > 0;
}

}  // namespace crenel
