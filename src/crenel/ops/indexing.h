#pragma once

#include <optional>
#include <span>
#include <variant>

#include "crenel/ops/write.h"

// Where a write names one element twice, the last value stays and alone gets the gradient. An index
// out of range raises before anything is written.
namespace crenel {

struct SliceIndex {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

/// One item between Python's square brackets. A tensor holds positions, or is a bool mask.
using Index = std::variant<int64_t, SliceIndex, NewAxis, Ellipsis, Tensor>;

/// `input[indices]`: a view, unless there is a mask or a tensor of positions that has a dim.
///
/// Those broadcast together. Their dims replace the dims that they index if these are adjacent,
/// and otherwise come first. Unlike in NumPy, an integer selects beforehand and plays no part.
///
/// Along a ragged dim, positions count within each component and drop the raggedness. An integer
/// or a step there gives a copy. A jagged mask lists what it selects, one component after another.
Tensor index(const Tensor& input, std::span<const Index> indices);

/// `tensor[indices] = value`.
void assign(const Tensor& tensor, std::span<const Index> indices, const Operand& value);

/// The input after `input[indices] = values`, or after adding each value if `accumulate`.
Tensor index_put(const Tensor& input, const Tensors& indices, const Tensor& values,
                 bool accumulate = false, const Into& into = {});

// The rest work on the slices of `input` along `dim` that the 1-D integer `ids` name.

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& ids);

/// Adds `alpha` times each slice of `source`.
Tensor index_add(const Tensor& input, int64_t dim, const Tensor& ids, const Tensor& source,
                 const Scalar& alpha = 1, const Into& into = {});
Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& ids, const Tensor& source,
                  const Into& into = {});

/// Here alone a negative id counts from the end. `value` is a number or a 0-dim tensor.
Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& ids, const Operand& value,
                  const Into& into = {});

}  // namespace crenel
