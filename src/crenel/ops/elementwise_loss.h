#pragma once

#include <string_view>

#include "crenel/tensor/tensor.h"

// Losses that compare each element with its target. `reduction` is "mean", "sum" or "none".
// An optional weight broadcasts to the losses and multiplies them.
namespace crenel {

/// With a weight, these two take the weighted mean; the others divide by the count.
Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
                const Tensor& weight = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
               const Tensor& weight = {});

/// Half the squared error up to an error of `delta`, and linear from there.
Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
                  double delta = 1, const Tensor& weight = {});

/// `huber_loss` over `beta`, which for 0 is `l1_loss`.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      std::string_view reduction = "mean", double beta = 1);

/// Both hold probabilities. As in PyTorch, a logarithm counts as at least -100 and its slope as
/// at most 1e12, so that a saturated sigmoid gives neither an infinity nor NaN.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight = {},
                            std::string_view reduction = "mean");

/// `pos_weight` multiplies the term of the positive class.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const Tensor& weight = {},
                                        std::string_view reduction = "mean",
                                        const Tensor& pos_weight = {});

/// `input` holds log-probabilities. The reduction "batchmean" divides the sum by its first size.
Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction = "mean",
              bool log_target = false);

}  // namespace crenel
