#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel::autograd {

/// Sees a tensor's whole gradient on its way back.
class Hook : public RefCounted {
 public:
  /// A gradient to use in its place, or an undefined tensor to keep it.
  virtual Tensor call(const Tensor& grad) = 0;
};

/// Hooks run in the order in which they were registered. One belongs to the value that the tensor
/// has now: after an in-place write, it sees the gradient of the old value.
void register_hook(const Tensor& tensor, Ref<Hook> hook);

/// Makes `backward` fill `grad()` of a tensor that is not a leaf.
void retain_grad(const Tensor& tensor);
bool retains_grad(const Tensor& tensor);

}  // namespace crenel::autograd
