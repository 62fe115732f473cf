#pragma once

#include "crenel/tensor/tensor.h"

// Normalisations of [N, C, ...]. Each optional tensor has one entry per channel, and the input's
// dtype or, for a half input, float32. Any dim after C may be ragged; only real elements count.
namespace crenel {

struct ChannelNormOptions {
  Tensor running_mean;
  Tensor running_var;
  Tensor weight;
  Tensor bias;

  /// Whether to use the input's statistics, and move the running ones toward them by `momentum`,
  /// in place. The running variance is the unbiased one. Otherwise the running ones are used.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Over all dims but C.
Tensor batch_norm(const Tensor& input, const ChannelNormOptions& options);

/// Over the dims after C. Empty components do not move the running statistics.
Tensor instance_norm(const Tensor& input, const ChannelNormOptions& options = {.training = true});

/// Over each of `groups` equal ranges of channels, and the dims after C.
Tensor group_norm(const Tensor& input, int64_t groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

}  // namespace crenel
