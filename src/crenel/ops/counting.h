#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Where the shape of a result depends on the values of a tensor, vmap cannot map over that tensor.
namespace crenel {

/// How often each number from 0 on occurs in 1-D `input`, or the sum of its weights.
Tensor bincount(const Tensor& input, const Tensor& weights = {}, int64_t minlength = 0);

/// A new last dim that holds 1 at each id and 0 elsewhere. -1 means up to the largest id.
Tensor one_hot(const Tensor& ids, int64_t num_classes = -1);

struct UniqueOptions {
  bool return_inverse = false;
  bool return_counts = false;

  /// Compares whole slices along this dim, and not the elements of the flattened input.
  std::optional<int64_t> dim = {};
};

/// What was not asked for is undefined.
struct Unique {
  Tensor values;
  Tensor inverse;  // Where in `values` each element or slice of the input is.
  Tensor counts;
};

/// In ascending order. NaN equals nothing. A value's gradient goes to its first occurrence.
Unique unique(const Tensor& input, const UniqueOptions& options = {});

/// The same without sorting, so that only neighbours merge.
Unique unique_consecutive(const Tensor& input, const UniqueOptions& options = {});

}  // namespace crenel
