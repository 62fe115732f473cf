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

}  // namespace kernel

struct IndexKernels {
  kernel::Gather* gather;
  kernel::Scatter* scatter;
  kernel::CountTrue* count_true;
  kernel::FindTrue* find_true;
  kernel::SearchSorted* search_sorted;
  kernel::OrderRows* order_rows;
};

}  // namespace crenel
