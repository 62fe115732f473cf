#pragma once

#include "crenel/tensor/level.h"
#include "crenel/tensor/tensor.h"

// Ops whose derivatives a user writes. The caller does for such an op what `apply` does for a
// primitive: it takes off the top level, calls itself, and has that level's rules attached here.
namespace crenel::autograd {

/// In both rules, an undefined tensor stands for zero or for no derivative.
class CustomRules : public RefCounted {
 public:
  virtual const char* name() const = 0;

  /// From a cotangent per output to one per input. Only the `needed` ones are read.
  virtual Tensors backward(const Tensors& saved, const Tensors& cotangents,
                           const SmallVector<bool, 8>& needed) = 0;
  virtual Tensors jvp(const Tensors& saved, const Tensors& tangents) = 0;
};

struct CustomCall {
  Ref<Level> level;  // Null for level 0.
  Tensors inputs;
  Tensors outputs;

  /// The outputs as the levels below computed them. A dirty one is not yet up to date above.
  Tensors computed;

  Tensors saved_for_backward;  // These two may have undefined entries.
  Tensors saved_for_forward;
  Tensors dirty;  // The inputs that were written to. Each is also an output.
  Tensors non_differentiable;
  bool materialize_grads = true;  // Whether the rules get zeros in place of undefined tensors.
};

/// The outputs, with their derivatives at the call's level given by `rules`.
Tensors attach_rules(const Ref<CustomRules>& rules, const CustomCall& call);

/// The highest level among the tensors; null for level 0.
Ref<Level> top_level(const Tensors& tensors);

/// Whether `level`'s box is the tensor's outermost, and the tensor without that box.
bool is_boxed(const Tensor& tensor, const Ref<Level>& level);
Tensor unbox(const Tensor& tensor, const Ref<Level>& level);

/// One sample of `batch`, whose first dim is that of the batch level `level`.
Tensor box_batch(const Tensor& batch, const Ref<Level>& level);

/// Whether `level` would record a gradient for the tensor.
bool is_recorded(const Tensor& tensor, const Ref<Level>& level);

}  // namespace crenel::autograd
