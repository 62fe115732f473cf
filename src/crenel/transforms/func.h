#pragma once

#include <functional>

#include "crenel/core/function_ref.h"
#include "crenel/tensor/randomness.h"
#include "crenel/tensor/tensor.h"

// Transforms of functions, which nest in any order. Arguments that are not to be transformed are
// simply captured. A tensor that leaves `vjp`, `grad` or `jvp` by another way than the function's
// result is an ordinary tensor afterwards.
namespace crenel::func {

using Function = FunctionRef<Tensors(const Tensors&)>;

struct Vjp {
  Tensors outputs;

  /// From a cotangent per output to one per primal. It may be called many times.
  std::function<Tensors(const Tensors&)> pullback;
};
Vjp vjp(Function function, const Tensors& primals);

struct GradAndValue {
  Tensors grads;
  Tensor value;
};

/// `function` returns one real 0-dim tensor.
GradAndValue grad_and_value(Function function, const Tensors& primals);

struct Jvp {
  Tensors outputs;
  Tensors tangents;
};
Jvp jvp(Function function, const Tensors& primals, const Tensors& tangents);

/// Maps over the first dim of every input, with no loop. The results have that dim first.
Tensors vmap(Function function, const Tensors& inputs, Randomness randomness = Randomness::Error);

}  // namespace crenel::func
