#pragma once

#include "casters.h"

// Tensors from Python data. Nothing here imports NumPy: until someone has, there are no arrays.
namespace crenel::python {

bool is_numpy_array(nb::handle object);
bool is_numpy_number(nb::handle object);

enum class Sharing : uint8_t { Never, IfPossible, Always };

/// The dtype defaults to the array's own.
Tensor from_numpy(nb::handle array, std::optional<DType> dtype, Sharing sharing);

/// Takes a number, an array, a tensor, or nested sequences of them. A copy has no derivatives.
Tensor tensor_from(nb::handle data, std::optional<DType> dtype, Sharing sharing);

}  // namespace crenel::python
