#pragma once

#include "crenel/ops/checks.h"
#include "crenel/ops/loss.h"

// Internal: checks for the losses over classes.
namespace crenel {

inline void check_class_weight(const Tensor& weight, const Tensor& scores, int64_t classes) {
  CRENEL_CHECK(classes != kRagged, RuntimeError,
               "there can be no weight per class for an input of shape ", scores.shape(),
               ", because the classes are dim 1, which is ragged.");
  CRENEL_CHECK(weight.shape() == Shape{classes}, RuntimeError,
               "the weight must have one entry for each of ", classes, " classes, but has shape ",
               weight.shape(), ".");
  check_same_dtype("the weight", weight, scores);
}

/// Whether `target` holds a probability for each score, and not class indices.
inline bool holds_probabilities(const Tensor& target, const Tensor& scores,
                                const ClassLossOptions& options) {
  if (target.shape() != scores.shape() || !is_floating(target.dtype())) return false;
  CRENEL_CHECK(options.ignore_index < 0, RuntimeError,
               "ignore_index needs class indices, but the target holds probabilities.");
  return true;
}

}  // namespace crenel
