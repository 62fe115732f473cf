#pragma once

#include <vector>

#include "crenel/tensor/tensor.h"

// What einsum and tensordot are lowered to. It is not part of the public API.
namespace crenel {

/// A dense tensor with a label for each dim.
struct Labelled {
  Tensor tensor;
  Dims labels;
};

/// The product of the factors, summed over each label that `output` lacks. The dims of one label
/// have one size, or across factors size 1. `output` has no repeats and no new labels.
Tensor contract(std::vector<Labelled> factors, const Dims& output);

}  // namespace crenel
