#pragma once

#include "crenel/ops/write.h"

// With `relu`, `gelu`, `tanh` and `sigmoid` from pointwise.h, the activations. They take floating
// tensors, keep their relative accuracy in the tails, and give their limits at the infinities.
namespace crenel {

/// x sigmoid(x). It also takes complex tensors.
Tensor silu(const Tensor& input, const Into& into = {});

/// x tanh(softplus(x)).
Tensor mish(const Tensor& input, const Into& into = {});

/// x where that is positive, and alpha (exp(x) - 1) elsewhere.
Tensor elu(const Tensor& input, double alpha = 1, const Into& into = {});

/// The multiple of an `elu` that keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& input, const Into& into = {});

Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, const Into& into = {});

/// `leaky_relu` with a learned slope: one in all, or one for each entry of dim 1.
Tensor prelu(const Tensor& input, const Tensor& weight);

/// log(1 + exp(beta x)) / beta, or x itself where beta x is above the threshold.
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
Tensor logsigmoid(const Tensor& input);

// Both are `clamp`, but flat at the bounds. They also take integers, and then truncate the bounds.
Tensor hardtanh(const Tensor& input, const Scalar& min_val = -1, const Scalar& max_val = 1,
                const Into& into = {});
Tensor relu6(const Tensor& input, const Into& into = {});

/// relu6(x + 3) / 6, and x times that.
Tensor hardsigmoid(const Tensor& input, const Into& into = {});
Tensor hardswish(const Tensor& input, const Into& into = {});

/// The first half of `dim` times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t dim = -1);

}  // namespace crenel
