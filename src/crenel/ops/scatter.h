#pragma once

#include <optional>
#include <string_view>

#include "crenel/ops/write.h"

// The writes that mirror `gather`: for dim 0, result[index[i, j], j] receives source[i, j]. The
// source may be larger than the index. Sums have the same bits at any thread count.
namespace crenel {

/// Of several values for one element the last stays, unless `reduce` is "add" or "multiply".
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source,
               std::optional<std::string_view> reduce = {}, const Into& into = {});

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                   const Into& into = {});

/// `reduce` is "sum", "prod", "mean", "amax" or "amin". Without `include_self`, an element that
/// receives a value loses its own. Ties share the gradient equally; an integer mean rounds down.
Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self = true, const Into& into = {});

}  // namespace crenel
