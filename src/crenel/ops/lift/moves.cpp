#include "crenel/ops/lift/moves.h"

#include "crenel/ops/lookup.h"
#include "crenel/ops/views.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/regions.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

using Integers = std::vector<int64_t>;

/// The values are trimmed to the spans, which ascend.
Tensor view_spans(const Tensor& jagged, Integers starts, Integers lengths) {
  const int64_t first = starts.empty() ? 0 : starts.front();
  starts.push_back(starts.empty() ? 0 : starts.back() + lengths.back());
  int64_t total = 0;
  for (const int64_t length : lengths) total += length;
  for (int64_t& start : starts) start -= first;
  const int64_t rows = starts.back();
  const Ragged& ragged = ragged_of(jagged);
  auto segments = make_ref<Segments>(
      std::move(starts), total == rows ? std::nullopt : std::optional(std::move(lengths)), rows,
      jagged.device());
  return make_view(jagged, prim::slice_view({ragged.values_dim(), first, rows}),
                   make_ref<Ragged>(std::move(segments), ragged.dim()));
}

Tensor take_along(const Tensor& values, int64_t dim, const Integers& rows, bool distinct) {
  Lookup lookup = lookup_along(values.shape(), dim, from_integers(rows, values.device()));
  lookup.distinct = distinct;
  return read_at(values, lookup);
}

void append_run(Integers& rows, int64_t start, int64_t length) {
  for (int64_t k = 0; k < length; ++k) rows.push_back(start + k);
}

/// Room for this many, or the error of an allocation that fails.
Integers with_room_for(int64_t count, int64_t factor) {
  Array::empty({count, factor}, DType::Int64);
  Integers integers;
  integers.reserve(count * factor);
  return integers;
}

/// Of values [..., A, rows, ...], gives [..., A * total, ...]: each component's A runs in turn.
Tensor interleave(const Tensor& values, int64_t dim, const Segments& segments) {
  const Shape shape = values.shape();
  const int64_t runs = shape[dim];
  Tensor merged = reshape(values, with_size(without_dim(shape, dim), dim, runs * shape[dim + 1]));
  if (runs == 1 && !segments.has_holes()) return merged;
  Integers rows = with_room_for(segments.total(), runs);
  for (int64_t i = 0; i < segments.count(); ++i) {
    for (int64_t a = 0; a < runs && segments.length(i) > 0; ++a) {
      append_run(rows, a * segments.rows() + segments.start(i), segments.length(i));
    }
  }
  return take_along(merged, dim, rows, /*distinct=*/true);
}

/// Merges dims [begin, end), which may be none, into one.
Tensor merge_dims(const Tensor& values, int64_t begin, int64_t end) {
  const Shape shape = values.shape();
  return reshape(values, joined(shape.slice(0, begin),
                                with_first(numel(shape.slice(begin, end)), shape.slice(end))));
}

/// Each component becomes several, one for each entry of dims 1 to `last`.
Tensor flatten_batch(const Tensor& jagged, int64_t last) {
  const Ragged& ragged = ragged_of(jagged);
  const Segments& segments = *ragged.segments();
  const Tensor values = merge_dims(values_view(jagged), 0, last);
  const int64_t dim = ragged.values_dim() - last;
  Integers lengths = with_room_for(segments.count(), values.size(0));
  for (int64_t i = 0; i < segments.count(); ++i) {
    lengths.insert(lengths.end(), values.size(0), segments.length(i));
  }
  return jagged_view(interleave(movedim(values, 0, dim), dim, segments),
                     packed_with(lengths, dim + 1, jagged.device()));
}

}  // namespace

bool is_batch_or_ragged(const Tensor& input, int64_t dim) {
  return input.is_jagged() && !is_pair(input) && (dim == 0 || dim == ragged_of(input).dim());
}

int64_t longest(const Segments& segments) {
  int64_t most = 0;
  for (int64_t i = 0; i < segments.count(); ++i) most = std::max(most, segments.length(i));
  return most;
}

Ref<const Structure> packed_with(const Integers& lengths, int64_t dim, Device device) {
  return make_ref<Ragged>(Segments::from_lengths(lengths, device), dim);
}

Tensor jagged_view(const Tensor& values, Ref<const Structure> structure) {
  return make_view(values, prim::reshape_view(values.shape()), std::move(structure));
}

Tensor view_components(const Tensor& jagged, const Region& part) {
  const Segments& segments = *ragged_of(jagged).segments();
  Integers starts;
  Integers lengths;
  for (int64_t k = 0; k < part.length; ++k) {
    starts.push_back(segments.start(part.start + k * part.step));
    lengths.push_back(segments.length(part.start + k * part.step));
  }
  return view_spans(jagged, std::move(starts), std::move(lengths));
}

Tensor view_within(const Tensor& jagged, FunctionRef<Region(int64_t, int64_t)> part_of) {
  const Segments& segments = *ragged_of(jagged).segments();
  Integers starts;
  Integers lengths;
  for (int64_t i = 0; i < segments.count(); ++i) {
    const Region part = part_of(i, segments.length(i));
    starts.push_back(segments.start(i) + part.start);
    lengths.push_back(part.length);
  }
  return view_spans(jagged, std::move(starts), std::move(lengths));
}

Tensor rearrange(const Tensor& jagged, int64_t dim, int64_t factor,
                 FunctionRef<int64_t(int64_t, int64_t)> origin) {
  const Ragged& ragged = ragged_of(jagged);
  const Segments& segments = *ragged.segments();
  Integers rows = with_room_for(segments.total(), factor);
  Integers lengths = with_room_for(segments.count(), dim == 0 ? factor : 1);
  if (dim == 0) {
    for (int64_t k = 0; k < segments.count() * factor; ++k) {
      const int64_t i = origin(k, segments.count());
      append_run(rows, segments.start(i), segments.length(i));
      lengths.push_back(segments.length(i));
    }
  } else {
    for (int64_t i = 0; i < segments.count(); ++i) {
      lengths.push_back(segments.length(i) * factor);
      for (int64_t k = 0; k < lengths.back(); ++k) {
        rows.push_back(segments.start(i) + origin(k, segments.length(i)));
      }
    }
  }
  return Tensor(take_along(snapshot(jagged), ragged.values_dim(), rows, factor == 1).value(),
                packed_with(lengths, ragged.dim(), jagged.device()));
}

Tensor flatten_jagged(const Tensor& jagged, int64_t first, int64_t last) {
  const Ragged& ragged = ragged_of(jagged);
  if (last < ragged.dim()) return flatten_batch(jagged, last);
  const Segments& segments = *ragged.segments();
  const int64_t dim = std::max<int64_t>(first - 1, 0);
  const Tensor rows =
      interleave(merge_dims(values_view(jagged), dim, ragged.values_dim()), dim, segments);
  Tensor values = merge_dims(rows, dim, dim + 1 + last - ragged.dim());
  if (first == 0) return values;
  Integers lengths = segments.lengths();
  const int64_t factor = segments.total() == 0 ? 0 : values.size(dim) / segments.total();
  for (int64_t& length : lengths) length *= factor;
  return jagged_view(values, packed_with(lengths, first, jagged.device()));
}

Tensor join_jagged(const Tensors& tensors, int64_t dim, int64_t ragged_dim) {
  const Device device = tensors[0].device();
  Tensors parts;
  Integers lengths;
  for (const Tensor& tensor : tensors) {
    parts.push_back(tensor.is_jagged() ? pack(tensor).values
                                       : values_of_padded(tensor, ragged_dim));
    const Integers own = tensor.is_jagged() ? ragged_of(tensor).segments()->lengths()
                                            : Integers(tensor.size(0), tensor.size(ragged_dim));
    lengths.insert(lengths.end(), own.begin(), own.end());
  }
  const Tensor values = prim::concatenate(parts, ragged_dim - 1);
  const Ref<const Segments> pieces = Segments::from_lengths(lengths, device);
  if (dim == 0) return Tensor(values.value(), make_ref<Ragged>(pieces, ragged_dim));

  const int64_t count = tensors[0].size(0);
  Integers rows = with_room_for(pieces->total(), 1);
  Integers sums(count, 0);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t piece = i; piece < pieces->count(); piece += count) {
      append_run(rows, pieces->start(piece), pieces->length(piece));
      sums[i] += pieces->length(piece);
    }
  }
  return Tensor(take_along(values, ragged_dim - 1, rows, /*distinct=*/true).value(),
                packed_with(sums, ragged_dim, device));
}

Tensor values_of_padded(const Tensor& padded, int64_t dim) {
  return merge_dims(movedim(padded, 0, dim - 1), dim - 1, dim + 1);
}

}  // namespace crenel
