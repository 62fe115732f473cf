#pragma once

#include "crenel/core/function_ref.h"
#include "crenel/ops/loss.h"

// Internal: the losses over classes, on jagged scores [B, C, ...].
namespace crenel {

/// Whether the classes have a fixed size and one later dim is ragged.
bool has_packed_positions(const Tensor& scores);

/// For such scores, hands `dense` the positions of all components as those of a single sample.
Tensor lift_class_loss(const Tensor& scores, const Tensor& target,
                       FunctionRef<Tensor(const Tensor& scores, const Tensor& target)> dense);

enum class Scores : uint8_t { logits, log_probabilities };

/// For any others: where each component has its own number of classes, or two dims are ragged.
Tensor class_loss_by_matching(Scores kind, const Tensor& scores, const Tensor& target,
                              const ClassLossOptions& options, double label_smoothing = 0);

}  // namespace crenel
