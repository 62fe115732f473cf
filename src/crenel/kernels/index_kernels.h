#pragma once

#include "crenel/core/error.h"
#include "crenel/kernels/backend.h"

namespace crenel {

/// How the ids that a user gave are read.
struct IdRule {
  /// Whether a negative id counts from the end.
  bool wraps = false;

  /// What an id out of range raises.
  ErrorKind error = ErrorKind::IndexError;
};

inline constexpr int64_t kIndexed = -1;

/// Gives each position of a grid an element of a table. A dim d of the table either takes the
/// position's own coordinate along the grid's dim `follows[d]`, which is no longer than it, or is
/// `kIndexed` and takes the next of `ids`. There is at least one of those; each is int64 and
/// broadcasts to the grid.
struct Addresses {
  const Dims& follows;
  std::span<const Array* const> ids;
  IdRule rule;
};

/// What a write leaves in an element that had a value.
enum class Combine : uint8_t { assign, sum, prod, max, min };

/// Run r is `lengths[r]` rows that move from place `from[r]` to place `to[r]`. In [G, A, N, F],
/// place g * N + n is [g, :, n, :]. All three are contiguous int64 [R]. The places ascend, and a
/// run neither reaches the next nor leaves its g.
struct Runs {
  const Array& from;
  const Array& to;
  const Array& lengths;
};

/// See Note [Kernel contract].
namespace kernel {

/// Fills the grid `out` from `table`, of the same dtype. Raises for an id out of range.
using Gather = void(const Array& table, const Addresses& addresses, const Array& out);

/// Combines the grid `source` into `table`, of the same dtype and any strides, in row-major order.
/// NaN propagates. An id out of range raises before anything is written.
using Scatter = void(Combine combine, const Array& source, const Addresses& addresses,
                     const Array& table);

/// How many elements of a bool array are true, into 0-dim int64 `out`.
using CountTrue = void(const Array& mask, const Array& out);

/// Their coordinates in row-major order, into contiguous int64 [count, rank].
using FindTrue = void(const Array& mask, const Array& out);

/// How many elements of sorted[g] are below values[g, m], or with `right` not above it: real
/// [G, N] and [G, M] of one dtype to contiguous int64 [G, M]. NaN is above every number.
using SearchSorted = void(const Array& sorted, const Array& values, bool right, const Array& out);

/// The stable permutation that puts the rows of real [N, F] in lexicographic order, NaN last, into
/// contiguous int64 [N].
using OrderRows = void(const Array& rows, const Array& out);

/// [G, A, N, F] to contiguous [H, A, M, F], with 0-dim `filler` wherever no run lands. All three
/// have one dtype.
using CopyRuns = void(const Array& source, const Runs& runs, const Array& filler, const Array& out);

/// The start of each component plus the position in it. Contiguous `spans` [2, B] holds the starts
/// and the lengths; the next two broadcast to `out`. All are int64. Raises for either out of range.
using LocateRows = void(const Array& spans, const Array& components, const Array& positions,
                        IdRule rule, const Array& out);

/// `Pointwise` into `out`, which is not empty and whose `dim` is cut at `offsets`. An input has the
/// shape of `out`, or one more dim in front, whose entry s broadcasts to segment s.
using PointwiseBySegment = void(PointwiseOp op, DType compute, std::span<const Array* const> inputs,
                                const Array& offsets, int64_t dim, const Array& out);

}  // namespace kernel

struct IndexKernels {
  kernel::Gather* gather;
  kernel::Scatter* scatter;
  kernel::CountTrue* count_true;
  kernel::FindTrue* find_true;
  kernel::SearchSorted* search_sorted;
  kernel::OrderRows* order_rows;
  kernel::CopyRuns* copy_runs;
  kernel::LocateRows* locate_rows;
  kernel::PointwiseBySegment* pointwise_by_segment;
};

}  // namespace crenel
