#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

namespace crenel::autograd {

struct Options {
  /// Keeps what the graph saved, so that it can be run again. Defaults to `create_graph`.
  std::optional<bool> retain_graph;

  /// Records the backward pass itself, for higher derivatives.
  bool create_graph = false;
};

// `cotangents` is empty or has an entry per output. An undefined entry stands for 1, and needs an
// output with one real element.

/// Adds to the `grad()` of every leaf that the outputs depend on, or of `inputs` alone if given.
void backward(const Tensors& outputs, const Tensors& cotangents = {}, const Options& options = {},
              const Tensors& inputs = {});

/// Returns the gradients instead. With `allow_unused`, an input that is not reached gives an
/// undefined tensor rather than an error.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const Tensors& cotangents = {},
             const Options& options = {}, bool allow_unused = false);

}  // namespace crenel::autograd
