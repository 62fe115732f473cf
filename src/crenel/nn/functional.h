#pragma once

#include "crenel/ops/attention.h"
#include "crenel/ops/embedding.h"
#include "crenel/ops/loss.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/normalization.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/random.h"
#include "crenel/ops/softmax.h"

/// The ops that PyTorch keeps under this name.
namespace crenel::nn::functional {

using crenel::cross_entropy;
using crenel::dropout;
using crenel::embedding;
using crenel::gelu;
using crenel::layer_norm;
using crenel::linear;
using crenel::log_softmax;
using crenel::mse_loss;
using crenel::nll_loss;
using crenel::relu;
using crenel::scaled_dot_product_attention;
using crenel::softmax;

}  // namespace crenel::nn::functional
