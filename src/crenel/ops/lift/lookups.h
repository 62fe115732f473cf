#pragma once

#include "crenel/ops/lookup.h"
#include "crenel/tensor/structure.h"

/// Note [Jagged lookups]
///
/// An op builds its `Lookup` from the shapes as they are, `kRagged` included, and the table, the
/// ids or both may be jagged. These lifts turn it into a lookup in the table's values, in which a
/// component and a position become one row. A position counts from its component's start, and is
/// checked against that component's length before anything is read or written.
///
/// The result is jagged if the grid has a ragged size. Its lengths are those of the jagged ids, or
/// else those of the table's components that are picked.
namespace crenel {

/// How a grid's ragged dim goes through the dim of the table that follows it.
struct RaggedWalk {
  int64_t step = 1;

  /// If not null, the grid's lengths.
  Ref<const Segments> segments = nullptr;
};

/// `read_at`.
Tensor lift_read(const Tensor& table, const Lookup& lookup, const RaggedWalk& walk = {});

using DenseWrite =
    FunctionRef<Tensor(const Tensor& table, const Lookup&, const Tensor& source, const Into&)>;

/// An op like `write_at`. `source` broadcasts to the grid.
Tensor lift_write(const Tensor& table, const Lookup& lookup, const Tensor& source, const Into& into,
                  DenseWrite dense, const RaggedWalk& walk = {});

/// `write_at` itself.
Tensor lift_write(const Tensor& table, const Lookup& lookup, const Tensor& source, Combine combine,
                  const Into& into, const RaggedWalk& walk = {});

}  // namespace crenel
