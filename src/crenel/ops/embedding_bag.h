#pragma once

#include <string_view>

#include "crenel/ops/embedding.h"

namespace crenel {

struct EmbeddingBagOptions {
  /// An id equal to `padding_idx` is left out of its bag altogether.
  EmbeddingOptions lookup;

  /// "sum", "mean" or "max". An empty bag gives zeros. Ties for a maximum share its gradient.
  std::string_view mode = "mean";

  /// For "sum": a factor for each id.
  Tensor per_sample_weights;

  /// Whether the last offset ends the last bag, rather than starts it.
  bool include_last_offset = false;
};

/// Reduces the rows of each bag. The bags are the components of jagged `ids`, the rows of 2-D
/// `ids`, or the runs of 1-D `ids` that start at `offsets`.
Tensor embedding_bag(const Tensor& ids, const Tensor& weight, const Tensor& offsets = {},
                     const EmbeddingBagOptions& options = {});

}  // namespace crenel
