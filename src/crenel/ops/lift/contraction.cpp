#include "crenel/ops/lift/contraction.h"

#include "crenel/ops/block_matmul.h"
#include "crenel/ops/lift/packing.h"
#include "crenel/tensor/prim/shape.h"
#include "crenel/tensor/ragged_pair.h"

namespace crenel {
namespace {

Shape leading(const Tensor& matrices) { return matrices.shape().slice(0, matrices.dim() - 2); }

/// One side of a product, stored as `BlockProduct` says.
struct Factor {
  /// `lead` is the product's leading shape, the batch size first.
  Factor(const Tensor& tensor, const Shape& lead) {
    const Shape groups = lead.slice(1);
    Shape matrix{tensor.size(-2), tensor.size(-1)};
    rows.size = matrix[0];
    columns.size = matrix[1];
    if (is_pair(tensor)) {
      rows.segments = pair_of(tensor).rows();
      columns.segments = pair_of(tensor).columns();
      is_transposed = pair_of(tensor).is_transposed();
      values = snapshot(tensor);
      matrix = {values.size(-1)};
    } else if (tensor.is_jagged()) {
      const Packed packed = pack(tensor);
      (matrix[0] == kRagged ? rows : columns).segments = packed.ragged().segments();
      values = packed.values;
      matrix = {values.size(-2), values.size(-1)};
    } else {
      values = prim::movedim(prim::expand(tensor, joined(lead, matrix)), 0, groups.size());
      matrix.insert(0, lead[0]);
    }
    values = prim::reshape(prim::expand(values, joined(groups, matrix)),
                           with_first(numel(groups), matrix));
  }

  Tensor values;
  Extent rows;
  Extent columns;
  bool is_transposed = false;
};

Tensor by_blocks(const Tensor& left, const Tensor& right, const Shape& lead) {
  const Factor a(left, lead);
  const Factor b(right, lead);
  if (a.columns.segments)
    check_same_lengths(Ragged(a.columns.segments, 1), Ragged(b.rows.segments, 1));
  Ref<const Structure> structure;
  if (a.rows.segments && b.columns.segments) {
    structure = make_ref<RaggedPair>(a.rows.segments, b.columns.segments);
  } else if (a.rows.segments || b.columns.segments) {
    structure = a.rows.segments ? make_ref<Ragged>(a.rows.segments, lead.size())
                                : make_ref<Ragged>(b.columns.segments, lead.size() + 1);
  }
  const Tensor blocks =
      block_matmul(a.values, b.values,
                   {lead[0], a.rows, a.columns, b.columns, a.is_transposed, b.is_transposed});
  const Tensor values = prim::reshape(blocks, joined(lead.slice(1), blocks.shape().slice(1)));
  return structure ? Tensor(values.value(), structure) : prim::movedim(values, lead.size() - 1, 0);
}

}  // namespace

Tensor lift_product(const Tensor& left, const Tensor& right,
                    FunctionRef<Tensor(const Tensor&, const Tensor&)> dense) {
  const Shape lead = broadcast_shapes(leading(left), leading(right));
  const int64_t rank = lead.size() + 2;
  for (const Tensor* factor : {&left, &right}) {
    CRENEL_CHECK(
        !factor->is_jagged() || (rank > 2 && factor->dim() == rank && factor->size(0) == lead[0]),
        RuntimeError, "cannot multiply shapes ", left.shape(), " and ", right.shape(),
        ": a jagged tensor's batch dim must be the product's first dim, and not a dim of its "
        "matrices.");
  }
  const Tensor& jagged = left.is_jagged() ? left : right;
  const Tensor& other = left.is_jagged() ? right : left;
  const bool other_is_shared = !other.is_jagged() && (other.dim() < rank || other.size(0) == 1);
  if (!contains(lead, kRagged) && !other_is_shared) return by_blocks(left, right, lead);

  // The components' matrices are alike, or all meet one matrix: one dense product serves them all.
  const Tensor& model = contains(leading(right), kRagged) ? right : jagged;
  const Packed packed = pack(model);
  const auto values = [&](const Tensor& factor) {
    return &factor == &model ? packed.values : align_operand(factor, packed.ragged(), rank);
  };
  return packed.wrap(dense(values(left), values(right)));
}

}  // namespace crenel
