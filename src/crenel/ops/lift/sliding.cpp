#include "crenel/ops/lift/sliding.h"

#include <vector>

#include "crenel/ops/lift/packing.h"
#include "crenel/ops/segments.h"
#include "crenel/ops/window_arguments.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {

Tensor lift_sliding(const Tensor& input, const SlidingWindow& window,
                    FunctionRef<Tensor(const Tensor&)> dense) {
  const Packed packed = pack(input);
  const Segments& segments = packed.segments();
  std::vector<int64_t> places;
  std::vector<int64_t> kept;
  std::vector<int64_t> lengths(segments.count());
  int64_t start = 0;  // In strides, so that every component's first window is one of the row's.
  for (int64_t i = 0; i < segments.count(); ++i) {
    if (segments.length(i) == 0) continue;
    const int64_t padded = window.zeros_before + segments.length(i) + window.zeros_after;
    lengths[i] = count_windows(padded, window.reach, window.stride);
    for (int64_t j = 0; j < segments.length(i); ++j)
      places.push_back(start * window.stride + window.zeros_before + j);
    for (int64_t j = 0; j < lengths[i]; ++j) kept.push_back(start + j);
    start += (padded + window.stride - 1) / window.stride;
  }
  const Device device = input.device();
  const Tensor row = along_rows(packed.values, 1, [&](const Tensor& rows) {
    return prim::add_rows(rows, from_integers(places, device),
                          std::max(start * window.stride, window.reach));
  });
  const Tensor windows = dense(prim::reshape(row, with_first(1, row.shape())));
  const Tensor values = along_rows(
      prim::reshape(windows, windows.shape().slice(1)), 1,
      [&](const Tensor& rows) { return prim::take_rows(rows, from_integers(kept, device)); });
  return Tensor(values.value(), make_ref<Ragged>(Segments::from_lengths(lengths, device), 2));
}

}  // namespace crenel
