#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

// Copies in which elements recur or wrap around.
namespace crenel {

/// `repeats[d]` copies of the whole input along each dim d. Extra entries add dims in front.
Tensor repeat(const Tensor& input, const Shape& repeats);

/// The same, but missing entries in front count as 1.
Tensor tile(const Tensor& input, const Shape& repeats);

/// Each position along `dim`, or each element if there is none, several times in a row.
/// `output_size` is checked against the size that results.
Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {});
Tensor repeat_interleave(const Tensor& input, const Tensor& repeats,
                         std::optional<int64_t> dim = {}, std::optional<int64_t> output_size = {});

/// Each i, `repeats[i]` times.
Tensor repeated_positions(const Tensor& repeats, std::optional<int64_t> output_size = {});

/// Shifts with wraparound. With no dims, one shift moves the elements in row-major order.
Tensor roll(const Tensor& input, const Shape& shifts, const Dims& dims = {});

}  // namespace crenel
