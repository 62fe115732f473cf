#pragma once

#include <vector>

#include "crenel/core/function_ref.h"
#include "crenel/tensor/tensor.h"
#include "crenel/tensor/value.h"

// The transforms with no checks, for rules and for the public ones to build on. Primals and
// outputs keep their structures; tangents and cotangents are dense, shaped like the values, and
// undefined where they are zero.
namespace crenel::bare {

using Function = FunctionRef<Tensors(const Tensors&)>;
using Flags = SmallVector<bool, 8>;

/// A call of a function, recorded in a level of its own.
class Linearization {
 public:
  /// Only the primals that `tracked` marks get gradients.
  Linearization(Function function, const Tensors& primals, const Flags& tracked);

  const Tensors& outputs() const { return outputs_; }
  Tensors pull_back(const Tensors& cotangents, bool retain_graph) const;

 private:
  Tensors outputs_;
  std::vector<Edge> output_edges_;
  std::vector<Edge> primal_edges_;
};

struct Jvp {
  Tensors outputs;
  Tensors tangents;
};
Jvp jvp(Function function, const Tensors& primals, const Tensors& tangents);

/// A view of `primal` with a tangent at `level`, which is null for level 0.
Tensor make_dual(const Tensor& primal, const Tensor& tangent, const Ref<Level>& level);

struct Dual {
  Tensor primal;
  Tensor tangent;
};
Dual unpack_dual(const Tensor& tensor, const Ref<Level>& level);

/// That primal as a view, for a user who may write to it.
Tensor primal_view(const Tensor& dual, const Ref<Level>& level);

/// Maps over the first dim of dense inputs, which all have one size there.
Tensors vmap(Function function, const Tensors& inputs, Randomness randomness);

}  // namespace crenel::bare
