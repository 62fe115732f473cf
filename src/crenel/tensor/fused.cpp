#include "crenel/tensor/fused.h"

#include "crenel/tensor/bare.h"

namespace crenel {

Tensors composite_gradients(const Fused& forward, const Tensors& inputs, Mask wanted,
                            const Tensors& cotangents) {
  bare::Flags tracked;
  for (int64_t i = 0; i < inputs.size(); ++i) {
    tracked.push_back((wanted & bit(i)) != 0 && inputs[i].defined());
  }
  const auto define = [&](const Tensors& in) { return forward.composite(in); };
  return bare::Linearization(define, inputs, tracked).pull_back(cotangents, false);
}

Tensors Fused::jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const {
  return bare::jvp([&](const Tensors& duals) { return composite(duals); }, in, tangents).tangents;
}

Cotangents Fused::vjp(const Saved& saved, Tensors& cotangents) const {
  Mask needed = 0;
  for (int64_t i = 0; i < saved.input_count(); ++i) needed |= saved.needs(i) ? bit(i) : 0;
  const Tensors grads = composite_gradients(*this, saved.inputs(), needed, cotangents);
  return {grads.begin(), grads.end()};
}

}  // namespace crenel
