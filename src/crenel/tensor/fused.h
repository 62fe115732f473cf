#pragma once

#include "crenel/tensor/primitive.h"

namespace crenel {

/// Note [Fused ops]
///
/// A fused op is two primitives, forward and backward, with one kernel each. Each also has a
/// definition in other ops, from which every rule that has no kernel follows. The backward's
/// definition starts again from the forward's inputs and ignores the statistics that its kernel
/// reads: treating those as constants would silently give wrong second derivatives.
class Fused : public Primitive {
 public:
  /// The outputs that have derivatives, which come first.
  virtual Tensors composite(const Tensors& in) const = 0;

  Reads reads(Mask /*needed*/) const override { return {.inputs = kAll}; }
  Tensors jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const override;
  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override;
};

/// The gradients of `forward`'s definition at the `wanted` inputs: the definition of its backward.
Tensors composite_gradients(const Fused& forward, const Tensors& inputs, Mask wanted,
                            const Tensors& cotangents);

}  // namespace crenel
