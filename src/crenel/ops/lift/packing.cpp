#include "crenel/ops/lift/packing.h"

#include <vector>

#include "crenel/ops/lift/pair.h"
#include "crenel/ops/segments.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// The rows of the values that belong to a component.
Tensor occupied_rows(const Segments& segments, Device device) {
  std::vector<int64_t> rows;
  rows.reserve(segments.total());
  for (int64_t i = 0; i < segments.count(); ++i) {
    for (int64_t j = 0; j < segments.length(i); ++j) rows.push_back(segments.start(i) + j);
  }
  return from_integers(rows, device);
}

Tensor spread_over_holes(const Tensor& packed, const Ragged& ragged) {
  const Segments& segments = *ragged.segments();
  if (!segments.has_holes()) return packed;
  return along_rows(packed, ragged.values_dim(), [&](const Tensor& rows) {
    return prim::add_rows(rows, occupied_rows(segments, rows.device()), segments.rows());
  });
}

}  // namespace

Packed pack(const Tensor& jagged) {
  const Ragged& ragged = ragged_of(jagged);
  const Segments& segments = *ragged.segments();
  if (!segments.has_holes()) return {snapshot(jagged), jagged.structure()};
  const auto gather = [&](const Tensor& rows) {
    return prim::take_rows(rows, occupied_rows(segments, rows.device()));
  };
  return {
      along_rows(snapshot(jagged), ragged.values_dim(), gather),
      make_ref<Ragged>(Segments::from_lengths(segments.lengths(), jagged.device()), ragged.dim())};
}

Tensor align_operand(const Tensor& operand, const Ragged& packed, int64_t rank) {
  if (operand.is_jagged()) {
    CRENEL_CHECK(operand.dim() == rank && ragged_of(operand).dim() == packed.dim(), RuntimeError,
                 "jagged tensors combine only if their batch dims and their ragged dims line up, "
                 "but one has shape ",
                 operand.shape(), " and another has ", rank, " dims with dim ", packed.dim(),
                 " ragged.");
    check_same_lengths(packed, ragged_of(operand));
    return pack(operand).values;
  }
  const Shape shape = operand.shape();
  if (shape.size() < rank) return operand;
  if (shape[0] == 1) return prim::reshape(operand, shape.slice(1));
  CRENEL_CHECK(shape[0] == packed.segments()->count(), RuntimeError, "a dense tensor of shape ",
               shape, " does not broadcast over ", packed.segments()->count(), " components.");
  // One entry per component: the batch dim takes the place of the ragged dim, whose size is 1.
  const Tensor entries = prim::reshape(operand, without_dim(shape, packed.dim()));
  return segment_repeat(prim::movedim(entries, 0, packed.values_dim()), packed.values_dim(),
                        *packed.segments());
}

Tensor unpack_into(const Tensor& packed, const Ragged& ragged, const Tensor& like) {
  if (!ragged.segments()->has_holes()) return packed;
  const int64_t dim = ragged.values_dim();
  const int64_t total = ragged.segments()->total();
  const Tensor all =
      prim::constant(true, with_size(Shape(like.dim(), 1), dim, total), DType::Bool, like.device());
  const Tensor filled =
      prim::expand(prim::cast(packed, like.dtype()), with_size(like.shape(), dim, total));
  return prim::where(spread_over_holes(all, ragged), spread_over_holes(filled, ragged), like);
}

Tensor values_like(const char* what, const Tensor& tensor, const Tensor& like) {
  CRENEL_CHECK(tensor.shape() == like.shape(), RuntimeError, what, " has shape ", tensor.shape(),
               ", but belongs to a tensor of shape ", like.shape(), ".");
  if (!like.is_jagged()) return snapshot(tensor);
  if (is_pair(like)) return align_to_pair(tensor, pair_of(like), like.dim());
  check_same_lengths(ragged_of(like), ragged_of(tensor));
  return spread_over_holes(pack(tensor).values, ragged_of(like));
}

Ref<const Structure> moved_to(const Tensor& jagged, int64_t dim) {
  const Ragged& ragged = ragged_of(jagged);
  if (dim == ragged.dim()) return jagged.structure();
  return make_ref<Ragged>(ragged.segments(), dim);
}

void check_same_lengths(const Ragged& first, const Ragged& second) {
  CRENEL_CHECK(
      first.segments()->same_lengths(*second.segments()), RuntimeError,
      "jagged tensors combine only if their components have equal lengths, but these have ",
      first.segments(), " and ", second.segments(), ".");
}

Region component_region(const Ragged& ragged, int64_t i) {
  return {ragged.values_dim(), ragged.segments()->start(i), ragged.segments()->length(i)};
}

}  // namespace crenel
