#include "crenel/ops/join.h"

#include <algorithm>

#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/views.h"
#include "crenel/tensor/prim/regions.h"

namespace crenel {
namespace {

DType common_dtype(const Tensors& tensors) {
  CRENEL_CHECK(!tensors.empty(), ValueError, "needs at least one tensor.");
  DType dtype = tensors[0].dtype();
  for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
  return dtype;
}

/// As in PyTorch, a tensor of shape (0,) joins anything, so that a loop can start from one.
bool is_placeholder(const Tensor& tensor) { return tensor.dim() == 1 && tensor.size(0) == 0; }

}  // namespace

Tensor cat(const Tensors& tensors, int64_t dim) {
  const OpScope op("cat");
  const DType dtype = common_dtype(tensors);
  const auto* found = std::ranges::find_if_not(tensors, is_placeholder);
  const Tensor& first = found == tensors.end() ? tensors[0] : *found;
  CRENEL_CHECK(first.dim() > 0, RuntimeError, "0-dim tensors cannot be concatenated. Use stack().");
  dim = found == tensors.end() ? 0 : wrap_dim(dim, first.dim());
  const int64_t values_dim = regular_dim(first, dim);

  const Shape others = without_dim(first.shape(), dim);
  const Packed packed = first.is_jagged() ? pack(first) : Packed();
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    if (is_placeholder(tensor) && first.dim() > 1) continue;
    CRENEL_CHECK(tensor.dim() == first.dim() && tensor.layout() == first.layout() &&
                     without_dim(tensor.shape(), dim) == others,
                 RuntimeError, "shapes must agree except at dim ", dim, ", but tensor ",
                 &tensor - tensors.begin(), " has ", tensor.shape(), " and tensor ",
                 &first - tensors.begin(), " has ", first.shape(), ".");
    parts.push_back(to(
        first.is_jagged() ? align_operand(tensor, packed.ragged(), first.dim()) : tensor, dtype));
  }
  return packed.wrap(prim::concatenate(parts, values_dim));
}

Tensor stack(const Tensors& tensors, int64_t dim) {
  const OpScope op("stack");
  CRENEL_CHECK(!tensors.empty(), RuntimeError, "needs at least one tensor.");
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    CRENEL_CHECK(tensor.shape() == tensors[0].shape(), RuntimeError,
                 "shapes must be equal, but tensor ", parts.size(), " has ", tensor.shape(),
                 " and tensor 0 has ", tensors[0].shape(), ".");
    parts.push_back(unsqueeze(tensor, dim));
  }
  return cat(parts, dim);
}

}  // namespace crenel
