#include "crenel/ops/blocks.h"

#include "crenel/ops/axes.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/cutting.h"
#include "crenel/ops/diagonal.h"
#include "crenel/ops/join.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/views.h"

namespace crenel {
namespace {

Tensors split_evenly(const Tensor& input, const Cuts& cuts, int64_t dim) {
  CRENEL_CHECK(input.dim() > dim, RuntimeError, "needs at least ", dim + 1,
               " dims, but the shape is ", input.shape(), ".");
  const int64_t size = input.size(dim_to_cut(input, dim));
  const auto* parts = std::get_if<int64_t>(&cuts);
  for (const int64_t each :
       size == kRagged ? ragged_of(input).segments()->lengths() : std::vector{size}) {
    CRENEL_CHECK(parts == nullptr || (*parts > 0 && each % *parts == 0), RuntimeError, "dim ", dim,
                 ", of size ", each, ", cannot be cut into ", *parts,
                 " equal parts. Use tensor_split().");
  }
  return tensor_split(input, cuts, dim);
}

Tensor cat_as(Tensor (*shaped)(const Tensor&), const Tensors& tensors, int64_t dim) {
  CRENEL_CHECK(!tensors.empty(), RuntimeError, "needs at least one tensor.");
  Tensors parts;
  for (const Tensor& tensor : tensors) parts.push_back(shaped(tensor));
  return cat(parts, dim);
}

Tensor as_columns(const Tensor& tensor) {
  return tensor.dim() < 2 ? reshape(tensor, {tensor.numel(), 1}) : tensor;
}

}  // namespace

Tensors tensor_split(const Tensor& input, const Cuts& cuts, int64_t dim) {
  const OpScope op("tensor_split");
  const int64_t size = input.size(dim_to_cut(input, dim));
  if (const auto* count = std::get_if<int64_t>(&cuts)) {
    CRENEL_CHECK(*count > 0, RuntimeError, "the number of parts must be positive, not ", *count,
                 ".");
    if (size == kRagged) {
      return cut_each_component(input, *count, [&](int64_t part, int64_t length) {
        return part * (length / *count) + std::min(part, length % *count);
      });
    }
    check_part_count(*count);
    Shape sizes(size % *count, size / *count + 1);
    sizes.resize(*count, size / *count);
    return split_with_sizes(input, sizes, dim);
  }
  Tensors parts;
  int64_t start = 0;
  for (const int64_t stop : std::get<Shape>(cuts)) {
    parts.push_back(slice(input, dim, std::exchange(start, stop), stop));
  }
  parts.push_back(slice(input, dim, start, {}));
  return parts;
}

Tensors hsplit(const Tensor& input, const Cuts& cuts) {
  const OpScope op("hsplit");
  return split_evenly(input, cuts, input.dim() > 1 ? 1 : 0);
}

Tensors vsplit(const Tensor& input, const Cuts& cuts) {
  const OpScope op("vsplit");
  CRENEL_CHECK(input.dim() >= 2, RuntimeError, "needs at least 2 dims, but the shape is ",
               input.shape(), ".");
  return split_evenly(input, cuts, 0);
}

Tensors dsplit(const Tensor& input, const Cuts& cuts) {
  const OpScope op("dsplit");
  return split_evenly(input, cuts, 2);
}

Tensor hstack(const Tensors& tensors) {
  const OpScope op("hstack");
  return cat_as(atleast_1d, tensors, !tensors.empty() && tensors[0].dim() > 1 ? 1 : 0);
}

Tensor vstack(const Tensors& tensors) {
  const OpScope op("vstack");
  return cat_as(atleast_2d, tensors, 0);
}

Tensor dstack(const Tensors& tensors) {
  const OpScope op("dstack");
  return cat_as(atleast_3d, tensors, 2);
}

Tensor column_stack(const Tensors& tensors) {
  const OpScope op("column_stack");
  return cat_as(as_columns, tensors, 1);
}

Tensor diag(const Tensor& input, int64_t offset) {
  const OpScope op("diag");
  CRENEL_CHECK(input.dim() == 1 || input.dim() == 2, RuntimeError,
               "needs a vector or a matrix, but the shape is ", input.shape(),
               ". Use diagonal() or diag_embed().");
  return input.dim() == 1 ? diag_embed(input, offset) : clone(diagonal(input, offset));
}

}  // namespace crenel
