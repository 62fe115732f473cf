#pragma once

#include <string_view>

#include "crenel/tensor/tensor.h"

// `reduction` is "mean", "sum" or "none".
namespace crenel {

struct ClassLossOptions {
  Tensor weight;  // Optional: one per class.
  int64_t ignore_index = -100;
  std::string_view reduction = "mean";
};

/// `input` is [C] or [N, C, ...]. `target` holds class indices, or is a like tensor of
/// probabilities. Any dim of a jagged input may be the ragged one, C included.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const ClassLossOptions& options = {}, double label_smoothing = 0);
Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options = {});

}  // namespace crenel
