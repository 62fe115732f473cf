#pragma once

#include <utility>
#include <vector>

#include "crenel/tensor/tensor.h"

// The primitives under pooling and interpolation, which treat each spatial dim by itself. They take
// dense tensors of float32, float64 or int64.
namespace crenel {

/// Along one dim, the inputs that each output reads, all in range.
struct Filter {
  /// Has no bands yet, but room for that many.
  explicit Filter(int64_t outputs) { bounds.reserve(2 * outputs); }

  void add_band(int64_t first, int64_t count) { bounds.insert(bounds.end(), {first, count}); }
  int64_t outputs() const { return std::ssize(bounds) / 2; }
  int64_t count(int64_t output) const { return bounds[2 * output + 1]; }

  std::vector<int64_t> bounds;

  /// Between the inputs of a band. Only a maximum takes more than 1.
  int64_t step = 1;

  /// As many for each output, of which it uses the first. None stands for ones.
  std::vector<double> weights;
};

/// One for each of the input's last dims.
using Filters = std::vector<Filter>;

/// The weighted sum of each window. It is the input itself if each output reads its own position.
Tensor sum_windows(const Tensor& input, const Filters& filters);

/// The greatest element of each window, none of which is empty, and its position in the flattened
/// dims that are filtered.
std::pair<Tensor, Tensor> max_of_windows(const Tensor& input, const Filters& filters);

}  // namespace crenel
