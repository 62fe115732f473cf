#pragma once

#include <optional>

#include "crenel/kernels/backend.h"

// Kernels that depend on the order of elements. Each works along dim 1 of [A, N, B], and fills a
// contiguous output. Where elements are compared, NaN is the largest and -0 equals 0.
//
// Optional `offsets`, contiguous int64 [S + 1] from 0 to N, cut that dim into segments, each of
// which starts afresh and counts positions from its own start. Without them S is 1.
namespace crenel {

enum class Scan : uint8_t { sum, prod, logsumexp };

namespace kernel {

/// out[n] combines input[0] to input[n], or with `reverse` input[n] to the last. Both have one
/// dtype, inexact for `logsumexp`. The running value is kept in double precision.
using ScanDim = void(Scan op, bool reverse, const Array& input, const Array& offsets,
                     const Array& out);

/// out[n] = factors[n] * out[n - 1] + terms[n], or with `reverse` from out[n + 1], in one inexact
/// dtype. The first step is its term alone. The running value is kept in double precision.
using Recurrence = void(bool reverse, const Array& factors, const Array& terms,
                        const Array& offsets, const Array& out);

/// int64 out[n] is the position of the last maximum or minimum up to n. NaN wins both.
using ArgScan = void(Reduce op, const Array& input, const Array& offsets, const Array& out);

/// The int64 positions of a stable sort. With `count`, which no segment is shorter than, only the
/// first so many of each segment, as [A, S * count, B] and in time N + S * count * log(count).
using ArgSort = void(bool descending, std::optional<int64_t> count, const Array& input,
                     const Array& offsets, const Array& out);

/// The position of the element that a stable sort would put at each of the int64 `ranks`, in time
/// N. Like `out` they are [A, S, B], and they lie within their segments.
using ArgSelect = void(const Array& input, const Array& ranks, const Array& offsets,
                       const Array& out);

}  // namespace kernel

struct OrderKernels {
  kernel::ScanDim* scan;
  kernel::Recurrence* recurrence;
  kernel::ArgScan* arg_scan;
  kernel::ArgSort* arg_sort;
  kernel::ArgSelect* arg_select;
};

}  // namespace crenel
