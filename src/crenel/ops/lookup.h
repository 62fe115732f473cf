#pragma once

#include "crenel/kernels/index_kernels.h"
#include "crenel/ops/write.h"

// The pair of primitives under every op that reads or writes at positions. They take dense tensors
// and check only that the ids are in range.
namespace crenel {

/// Gives each position of `grid` an element of a table; `Addresses` says how.
struct Lookup {
  Shape grid;
  Dims follows;
  Tensors ids;
  IdRule rule = {};

  /// A promise that no two positions have one element, which makes derivatives cheaper.
  bool distinct = false;
};

/// The lookup that replaces `dim` of a table by the 1-D `ids`.
Lookup lookup_along(const Shape& table, int64_t dim, const Tensor& ids, IdRule rule = {});

/// Gives 1-D `ids` the dims of size 1 with which they lie along `dim` of a grid of this rank.
Tensor ids_along(const Tensor& ids, int64_t dim, int64_t rank);

/// The grid of the table's elements.
Tensor read_at(const Tensor& table, const Lookup& lookup);

/// `table`, with `source` combined into its elements. `source` has its dtype and broadcasts to the
/// grid. Of several values assigned to one element the last stays, and alone has a derivative. Ties
/// for a maximum or minimum share theirs equally. A product has none.
///
/// Without `include_table`, an element that is hit loses its old value first.
Tensor write_at(const Tensor& table, const Lookup& lookup, const Tensor& source, Combine combine,
                const Into& into = {}, bool include_table = true);

/// The transpose of `read_at`: zeros of shape `table`, plus `source`.
Tensor spread_at(const Shape& table, const Lookup& lookup, const Tensor& source);

}  // namespace crenel
