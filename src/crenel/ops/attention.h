#pragma once

#include <optional>

#include "crenel/tensor/tensor.h"

namespace crenel {

struct AttentionOptions {
  /// Optional: true where a key is seen, or floats to add to the scores. For jagged input it
  /// broadcasts to [B, H, j1, j2], and memory then follows that size.
  Tensor attn_mask;
  double dropout_p = 0;
  bool is_causal = false;
  std::optional<double> scale;
  bool enable_gqa = false;
};

/// Takes dense [..., H, L, D] or jagged [B, H, j, D], where attention stays within each component.
/// Forward and backward use memory linear in the tokens.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace crenel
