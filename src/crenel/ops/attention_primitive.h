#pragma once

#include "crenel/tensor/tensor.h"

namespace crenel {

/// Dense operands, as `AttentionInputs` in kernels/backend.h describes them.
struct SegmentedAttention {
  Tensor query;
  Tensor key;
  Tensor value;
  Tensor query_offsets;
  Tensor key_offsets;
  Tensor bias;
  Tensor dropout_keys;
};

struct AttentionSettings {
  double scale;
  double dropout;
  bool causal;
};

/// Softmax over the last dim, giving zeros where every score is -inf.
Tensor attention_weights(const Tensor& scores);

/// [G, H, Tq, Dv], laid out with the heads of one token together, as the next layer wants them.
Tensor attend(const SegmentedAttention& operands, const AttentionSettings& settings);

}  // namespace crenel
