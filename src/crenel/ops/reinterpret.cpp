#include "crenel/ops/reinterpret.h"

#include "crenel/ops/checks.h"
#include "crenel/tensor/cell.h"
#include "crenel/tensor/primitive.h"

namespace crenel {
namespace {

struct Reinterpret final : Constant {
  explicit Reinterpret(DType dtype) : dtype(dtype) {}
  const char* name() const override { return "view"; }
  void run(const Backend& /*backend*/, ArrayInputs /*in*/, const Arrays& /*out*/) const override {}
  Tensors batch(const Batched& in) const override { return reapply(in.tensors); }

  Arrays infer(ArrayInputs in) const override {
    const Array& from = in[0];
    Shape shape = from.shape();
    Strides strides = from.strides();
    const auto recount = [&](const char* what, int64_t elements) {
      int64_t bytes = 0;
      CRENEL_CHECK(!__builtin_mul_overflow(elements, itemsize(from.dtype()), &bytes) &&
                       bytes % itemsize(dtype) == 0,
                   RuntimeError, what, " is ", elements, " elements of ", from.dtype(),
                   ", which is not a whole number of ", dtype, ".");
      return bytes / itemsize(dtype);
    };
    if (itemsize(dtype) != itemsize(from.dtype())) {
      const int64_t last = from.dim() - 1;
      CRENEL_CHECK(strides[last] == 1 || shape[last] == 1, RuntimeError,
                   "the last dim must have stride 1, not ", strides[last],
                   ". Call contiguous() first.");
      shape[last] = recount("the last dim", shape[last]);
      strides[last] = 1;
      for (int64_t d = 0; d < last; ++d) strides[d] = recount("a stride", strides[d]);
    }
    return {Array(from.storage(), dtype, shape, strides, recount("the offset", from.offset()))};
  }

  DType dtype;
};

}  // namespace

Tensor view_dtype(const Tensor& input, DType dtype) {
  const OpScope op("view");
  if (input.is_jagged()) {
    CRENEL_CHECK(itemsize(dtype) == itemsize(input.dtype()) || input.size(-1) != kRagged,
                 RuntimeError, "the last dim of shape ", input.shape(),
                 " is ragged, so it cannot be cut into elements of another size.");
    return Tensor(view_dtype(snapshot(input), dtype).value(), input.structure());
  }
  CRENEL_CHECK(input.dim() > 0 || itemsize(dtype) == itemsize(input.dtype()), RuntimeError,
               "a 0-dim tensor of ", input.dtype(), " cannot be viewed as ", dtype,
               ", which differs in size. Call unsqueeze(0) first.");
  return call<Reinterpret>({input}, dtype);
}

}  // namespace crenel
