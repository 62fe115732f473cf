#pragma once

#include <optional>
#include <span>
#include <variant>

#include "crenel/ops/operand.h"

namespace crenel {

struct SliceIndex {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

/// One item between Python's square brackets.
using Index = std::variant<int64_t, SliceIndex, NewAxis, Ellipsis>;

/// `input[indices]`, a view.
Tensor index(const Tensor& input, std::span<const Index> indices);

/// `tensor[indices] = value`.
void assign(const Tensor& tensor, std::span<const Index> indices, const Operand& value);

/// The slices of `input` along `dim` that the 1-D integer `ids` name.
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& ids);

}  // namespace crenel
