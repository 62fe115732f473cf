#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/ops/operand.h"

// Writes are seen through every view of the memory, and are differentiated like any other op.
// Each function returns the tensor that it wrote to.
namespace crenel {

/// Where an op puts its result. By default, in a new tensor.
struct Into {
  Tensor tensor;
  bool resize = false;
};

/// `x.op_(...)`: the result must have the tensor's shape, and a dtype that casts to its own.
inline Into in_place(const Tensor& tensor) { return {tensor, false}; }

/// `op(..., out=x)`: the same, but a tensor of another shape is given new memory.
inline Into out(const Tensor& tensor) { return {tensor, true}; }

/// Gives any op its in-place and `out=` forms. `compute` may read the destination.
Tensor compute_into(const Into& into, FunctionRef<Tensor()> compute);

/// Broadcasts and converts `source`.
Tensor copy_(const Tensor& tensor, const Operand& source);

/// `value` is a number or a 0-dim tensor.
Tensor fill_(const Tensor& tensor, const Operand& value);
Tensor zero_(const Tensor& tensor);

/// `squeeze_`, `t_` and their kin: makes `tensor` the view of itself that `view` returns.
Tensor become_view(const Tensor& tensor, FunctionRef<Tensor(const Tensor&)> view);

}  // namespace crenel
