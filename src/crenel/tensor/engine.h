#pragma once

#include <span>
#include <vector>

#include "crenel/tensor/tensor.h"
#include "crenel/tensor/value.h"

// The one backward engine, for every level. It records its own work unless the caller mutes it.
namespace crenel {

/// Where a backward pass starts. The cotangent is dense, and shaped like the output's values.
struct Root {
  Edge edge;
  Tensor cotangent;
};

/// Adds to the gradient of every level-0 leaf that the roots reach.
void accumulate_gradients(std::span<const Root> roots, bool retain_graph);

/// The gradient at each target, running only the nodes in between; undefined if it is not reached.
Tensors compute_gradients(std::span<const Root> roots, std::span<const Edge> targets,
                          bool retain_graph);

}  // namespace crenel
