#include "crenel/ops/lift/pair.h"

#include <algorithm>
#include <numeric>

#include "crenel/ops/lift/packing.h"
#include "crenel/ops/segments.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/regions.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

Ref<const Segments> lines_of(const RaggedPair& pair) {
  std::vector<int64_t> lengths;
  lengths.reserve(pair.outer()->total());
  for (int64_t i = 0; i < pair.outer()->count(); ++i) {
    lengths.insert(lengths.end(), pair.outer()->length(i), pair.inner()->length(i));
  }
  return Segments::from_lengths(lengths, pair.blocks()->offsets().device());
}

/// The values as [segments, ..., j].
Tensor cut_into(const Tensor& pair, Ref<const Segments> segments) {
  return Tensor(pair.value(), make_ref<Ragged>(std::move(segments), pair.array().dim()));
}

/// Fills the pair's values from the last dim of `values`, at `source(component, outer, inner)`.
template <class Source>
Tensor gathered(const Tensor& values, const RaggedPair& pair, const Source& source) {
  std::vector<int64_t> ids;
  ids.reserve(pair.blocks()->total());
  for (int64_t i = 0; i < pair.outer()->count(); ++i) {
    for (int64_t outer = 0; outer < pair.outer()->length(i); ++outer) {
      for (int64_t inner = 0; inner < pair.inner()->length(i); ++inner)
        ids.push_back(source(i, outer, inner));
    }
  }
  return along_rows(values, values.dim() - 1, [&](const Tensor& rows) {
    return prim::take_rows(rows, from_integers(ids, values.device()));
  });
}

/// The same tensor, stored so that its lines run along `dim`, one of its last two.
Tensor with_lines_along(const Tensor& input, int64_t dim) {
  const RaggedPair& pair = pair_of(input);
  if (pair.is_transposed() == (dim != input.dim() - 1)) return input;
  const auto other = make_ref<RaggedPair>(pair.inner(), pair.outer(), !pair.is_transposed());
  const auto source = [&](int64_t i, int64_t outer, int64_t inner) {
    return pair.blocks()->start(i) + inner * pair.inner()->length(i) + outer;
  };
  return Tensor(gathered(snapshot(input), *other, source).value(), other);
}

/// The lengths of `operand`'s ragged dim `dim`, without holes; null if that dim is not ragged.
Ref<const Segments> segments_at(const Tensor& operand, int64_t dim) {
  if (is_pair(operand))
    return dim == operand.dim() - 1 ? pair_of(operand).columns() : pair_of(operand).rows();
  if (!operand.is_jagged() || ragged_of(operand).dim() != dim) return nullptr;
  const Ref<const Segments>& segments = ragged_of(operand).segments();
  return segments->has_holes() ? Segments::from_lengths(segments->lengths(), operand.device())
                               : segments;
}

}  // namespace

Ref<const Structure> pair_structure(const Tensors& operands, const Shape& shape) {
  const int64_t rank = shape.size();
  const bool lines_up = std::ranges::all_of(
      operands, [&](const Tensor& x) { return !x.is_jagged() || x.dim() == rank; });
  CRENEL_CHECK(lines_up && std::ranges::find(shape, kRagged) == shape.end() - 2, RuntimeError,
               "the operands broadcast to ", shape,
               ", but a tensor can have two ragged dims only as its last two, after a batch dim "
               "that all jagged operands share.");
  if (const auto* pair = std::ranges::find_if(operands, is_pair); pair != operands.end())
    return pair->structure();
  const auto first_at = [&](int64_t dim) {
    return segments_at(
        *std::ranges::find_if(operands, [&](const Tensor& x) { return bool(segments_at(x, dim)); }),
        dim);
  };
  return make_ref<RaggedPair>(first_at(rank - 2), first_at(rank - 1));
}

Tensor align_to_pair(const Tensor& operand, const RaggedPair& pair, int64_t rank) {
  if (!operand.is_jagged()) {
    if (operand.dim() == 0) return operand;
    const Tensor per_block = prim::reshape(operand, operand.shape().slice(0, operand.dim() - 1));
    return align_operand(per_block, Ragged(pair.blocks(), rank - 2), rank - 1);
  }
  CRENEL_CHECK(operand.dim() == rank, RuntimeError, "a jagged tensor of shape ", operand.shape(),
               " cannot broadcast to ", rank, " dims, because its batch dim must stay first.");
  for (const int64_t dim : {rank - 2, rank - 1}) {
    const Ref<const Segments> own = segments_at(operand, dim);
    if (own)
      check_same_lengths(Ragged(own, dim),
                         Ragged(dim == rank - 1 ? pair.columns() : pair.rows(), dim));
  }
  const int64_t inner_dim = pair.is_transposed() ? rank - 2 : rank - 1;
  if (is_pair(operand)) return snapshot(with_lines_along(operand, inner_dim));

  const Packed packed = pack(operand);
  const Tensor entries = prim::reshape(
      packed.values, joined(operand.shape().slice(1, rank - 2), {packed.segments().total()}));
  if (packed.ragged().dim() != inner_dim) return segment_repeat(entries, rank - 3, *lines_of(pair));
  return gathered(entries, pair, [&](int64_t i, int64_t /*outer*/, int64_t inner) {
    return pair.inner()->start(i) + inner;
  });
}

Tensor along_pair(const Tensor& input, int64_t dim,
                  FunctionRef<Tensor(const Tensor&, int64_t)> again) {
  const int64_t first_ragged = input.dim() - 2;
  const Tensor stored = dim < first_ragged ? input : with_lines_along(input, dim);
  const Tensor cut =
      cut_into(stored, dim < first_ragged ? pair_of(input).blocks() : lines_of(pair_of(stored)));
  const Tensor result = again(cut, std::min(dim, first_ragged));
  CRENEL_CHECK(result.is_jagged() && result.structure()->same_placement(*cut.structure()),
               NotImplementedError,
               "cannot change the lengths of a tensor with two ragged dims. Use the components "
               "from unbind().");
  return Tensor(result.value(), stored.structure());
}

Tensor reduce_pair(const Tensor& input, const Dims& dims, bool keepdim,
                   FunctionRef<Tensor(const Tensor&, const Dims&, bool)> again) {
  const int64_t first_ragged = input.dim() - 2;
  Shape shape = prim::reduced_shape(input.shape(), dims, keepdim);
  const bool over_rows = contains(dims, first_ragged);
  const bool over_columns = contains(dims, first_ragged + 1);
  Dims merged;
  for (const int64_t dim : dims) {
    if (!contains(merged, std::min(dim, first_ragged)))
      merged.push_back(std::min(dim, first_ragged));
  }
  if (over_rows == over_columns) {
    const Tensor result = again(cut_into(input, pair_of(input).blocks()), merged, keepdim);
    return over_rows ? prim::reshape(result, shape) : Tensor(result.value(), input.structure());
  }
  CRENEL_CHECK(!contains(dims, 0), RuntimeError, "cannot reduce a jagged tensor of shape ",
               input.shape(),
               " over dim 0 without both ragged dims, because its components differ in length.");
  const Tensor stored = with_lines_along(input, over_rows ? first_ragged : first_ragged + 1);
  const Ref<const Segments>& left = pair_of(stored).outer();
  const Tensor by_line = again(cut_into(stored, lines_of(pair_of(stored))), merged, true);
  // `topk` leaves more than one entry of each line.
  if (keepdim) shape[first_ragged + (over_rows ? 0 : 1)] = by_line.size(first_ragged);
  const int64_t ragged_dim = std::ranges::find(shape, kRagged) - shape.begin();
  const Tensor values = prim::reshape(prim::movedim(by_line, 0, first_ragged - (over_rows ? 0 : 1)),
                                      with_size(shape, ragged_dim, left->total()).slice(1));
  return Tensor(values.value(), make_ref<Ragged>(left, ragged_dim));
}

Tensor pair_component(const Tensor& pair, int64_t index) {
  const RaggedPair& structure = pair_of(pair);
  const int64_t last = pair.array().dim() - 1;
  const Tensor flat = make_view(
      pair, prim::slice_view(component_region(Ragged(structure.blocks(), last + 1), index)));
  const Shape block{structure.outer()->length(index), structure.inner()->length(index)};
  const Tensor stored =
      make_view(flat, prim::reshape_view(joined(flat.shape().slice(0, last), block)));
  return structure.is_transposed()
             ? make_view(stored, prim::permute_view(prim::moved_order(last + 2, last, last + 1)))
             : stored;
}

Tensor positions_along(const Tensor& like, int64_t dim) {
  const bool is_ragged = like.size(dim) == kRagged;
  const Ref<const Segments> segments =
      is_ragged ? segments_at(like, dim) : Segments::from_lengths({like.size(dim)}, like.device());
  std::vector<int64_t> positions(segments->total());
  for (int64_t i = 0; i < segments->count(); ++i) {
    std::iota(positions.begin() + segments->start(i), positions.begin() + segments->start(i + 1),
              0);
  }
  const Shape shape = with_size(Shape(like.dim(), 1), dim, segments->total());
  const Tensor values =
      prim::reshape(from_integers(positions, like.device()), shape.slice(is_ragged ? 1 : dim));
  return is_ragged ? Tensor(values.value(), make_ref<Ragged>(segments, dim)) : values;
}

}  // namespace crenel
