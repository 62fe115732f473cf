#pragma once

#include "crenel/tensor/tensor.h"

// A lookup and its transpose. Both take an optional leading dim G, with a table for each g.
namespace crenel::prim {

/// [G?, N, F] and int64 [G?, M] to [G?, M, F]. Raises IndexError for an id outside [0, N).
Tensor take_rows(const Tensor& table, const Tensor& ids);

/// [G?, M, F] and int64 [G?, M] to [G?, count, F], summing rows with equal ids.
Tensor add_rows(const Tensor& rows, const Tensor& ids, int64_t count);

}  // namespace crenel::prim
