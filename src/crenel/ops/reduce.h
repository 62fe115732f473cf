#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// No dims means all of them. Reducing a jagged tensor's ragged dim gives a dense result.
namespace crenel {

Tensor sum(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
           std::optional<DType> dtype = {});
Tensor mean(const Tensor& input, const Dims& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor var(const Tensor& input, const Dims& dims = {}, double correction = 1, bool keepdim = false);

/// Ties share the gradient equally.
Tensor amax(const Tensor& input, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& input, const Dims& dims = {}, bool keepdim = false);

/// With no dim, the position in the flattened input: for a jagged one, in its flattened components
/// laid end to end.
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = {}, bool keepdim = false);

}  // namespace crenel
