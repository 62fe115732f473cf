#include "crenel/tensor/primitive.h"

#include <algorithm>

#include "crenel/tensor/prim/shape.h"

namespace crenel {

bool Batched::only(int64_t i) const {
  return batched[i] && std::count(batched.begin(), batched.end(), true) == 1;
}

Tensor Batched::expanded(int64_t i) const {
  if (batched[i] || !tensors[i].defined()) return tensors[i];
  return prim::expand(tensors[i], with_first(size, tensors[i].shape()));
}

Tensor Batched::folded(int64_t i) const {
  if (!tensors[i].defined()) return {};
  const Shape sample = shape(i);
  return prim::reshape(expanded(i), with_size(sample, 0, size * sample[0]));
}

Tensor Batched::unfolded(const Tensor& result, int64_t next_size) const {
  return prim::reshape(result, with_first(size, with_size(result.shape(), 0, next_size)));
}

Tensors Primitive::reapply(const Tensors& inputs) const {
  return apply(Ref<const Primitive>(this), inputs);
}

Tensors Primitive::batch_by_folding(const Batched& in, Mask shared) const {
  Tensors inputs = in.tensors;
  for (int64_t i = 0; i < inputs.size(); ++i) {
    if ((shared & bit(i)) == 0) inputs[i] = in.folded(i);
  }
  Tensors outputs = reapply(inputs);
  for (Tensor& output : outputs) output = in.unfolded(output, in.shape(0)[0]);
  return outputs;
}

Tensors Linear::jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const {
  Tensors inputs = in;
  inputs[0] = tangents[0];
  return reapply(inputs);
}

Cotangents Linear::vjp(const Saved& saved, Tensors& cotangents) const {
  Cotangents result;
  result.push_back(transpose(cotangents[0], saved));
  return result;
}

}  // namespace crenel
