#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel::forward_ad {

/// Dual tensors carry tangents until the level is left. Levels do not nest; `func::jvp` does.
void enter_dual_level();
void exit_dual_level();
bool is_dual_level_open();

/// A view of `primal` that carries `tangent`.
Tensor make_dual(const Tensor& primal, const Tensor& tangent);

struct Dual {
  Tensor primal;
  Tensor tangent;  // Undefined if there is none.
};
Dual unpack_dual(const Tensor& tensor);

}  // namespace crenel::forward_ad
