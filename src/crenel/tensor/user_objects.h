#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// Visits the hooks and custom rules that this handle alone keeps alive, so that a binding's
/// garbage collector can see a cycle through them. While a graph still needs them, there are none.
void for_each_owned_user_object(const Tensor& tensor, FunctionRef<void(const RefCounted&)> visit);

}  // namespace crenel
