#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Each result shares memory with the input, except where `reshape` or `flatten` must copy.
// In a shape for a jagged tensor, `kRagged` or else -1 stands for its ragged size.
namespace crenel {

Tensor view(const Tensor& input, const Shape& shape);
Tensor reshape(const Tensor& input, const Shape& shape);

/// Merging a jagged tensor's batch dim with its ragged dim gives the components end to end.
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);
Tensor unflatten(const Tensor& input, int64_t dim, const Shape& sizes);
Tensor unsqueeze(const Tensor& input, int64_t dim);

/// Drops those of `dims`, by default all, whose size is 1.
Tensor squeeze(const Tensor& input, const std::optional<Dims>& dims = {});

Tensor permute(const Tensor& input, const Dims& dims);
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);
Tensor movedim(const Tensor& input, int64_t source, int64_t destination);
Tensor t(const Tensor& input);

/// -1 keeps a size.
Tensor expand(const Tensor& input, const Shape& shape);

/// Any view of the input's storage. The offset defaults to the input's own.
Tensor as_strided(const Tensor& input, const Shape& shape, const Strides& strides,
                  std::optional<int64_t> storage_offset = {});

}  // namespace crenel
