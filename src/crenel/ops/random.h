#pragma once

#include <optional>

#include "crenel/ops/conversion.h"
#include "crenel/tensor/tensor.h"

// Every draw takes the next stream of one counter-based generator, so results depend on the seed
// and the order of the calls alone, and not on the number of threads.
namespace crenel {

void manual_seed(uint64_t seed);
uint64_t initial_seed();

/// Uniform on [0, 1), and standard normal.
Tensor rand(const Shape& shape, DType dtype = default_dtype());
Tensor randn(const Shape& shape, DType dtype = default_dtype());
Tensor rand_like(const Tensor& input, std::optional<DType> dtype = {},
                 MemoryFormat format = MemoryFormat::Preserve);
Tensor randn_like(const Tensor& input, std::optional<DType> dtype = {},
                  MemoryFormat format = MemoryFormat::Preserve);

Tensor uniform_(const Tensor& tensor, double from = 0, double to = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

/// The tensor itself if not `training`.
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true);

/// Internal: int64 keys of fresh streams, as the open `vmap` calls' `randomness` asks.
Tensor next_random_keys(const Shape& shape, Device device);

}  // namespace crenel
