#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Views of a part of one dim. Backward through any number of them takes time linear in the data.
// Along a ragged dim each component is cut by its own length, and what is left out becomes holes.
namespace crenel {

Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);

/// Along dim 0 of a jagged tensor this gives one component, which is dense. Along the ragged dim
/// it gives a dense copy.
Tensor select(const Tensor& input, int64_t dim, int64_t index);

/// As a Python slice: the bounds are clamped, and count from the end if negative. A step along a
/// ragged dim gives a copy.
Tensor slice(const Tensor& input, int64_t dim, std::optional<int64_t> start,
             std::optional<int64_t> stop, int64_t step = 1);

/// Along a ragged dim, `split` and `chunk` leave a component empty in the parts that it lacks.
Tensors split(const Tensor& input, int64_t size, int64_t dim = 0);
Tensors split_with_sizes(const Tensor& input, const Shape& sizes, int64_t dim = 0);
Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);
Tensors unbind(const Tensor& input, int64_t dim = 0);

}  // namespace crenel
