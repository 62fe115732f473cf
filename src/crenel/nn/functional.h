#pragma once

#include "crenel/ops/activations.h"
#include "crenel/ops/attention.h"
#include "crenel/ops/channel_norms.h"
#include "crenel/ops/convolution.h"
#include "crenel/ops/counting.h"
#include "crenel/ops/elementwise_loss.h"
#include "crenel/ops/embedding.h"
#include "crenel/ops/embedding_bag.h"
#include "crenel/ops/image_blocks.h"
#include "crenel/ops/interpolate.h"
#include "crenel/ops/loss.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/normalization.h"
#include "crenel/ops/padding.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/pooling.h"
#include "crenel/ops/random.h"
#include "crenel/ops/rescaling.h"
#include "crenel/ops/softmax.h"

/// The ops that PyTorch keeps under this name.
namespace crenel::nn::functional {

using crenel::adaptive_avg_pool;
using crenel::adaptive_max_pool;
using crenel::avg_pool;
using crenel::batch_norm;
using crenel::binary_cross_entropy;
using crenel::binary_cross_entropy_with_logits;
using crenel::conv;
using crenel::conv_transpose;
using crenel::cosine_similarity;
using crenel::cross_entropy;
using crenel::dropout;
using crenel::elu;
using crenel::embedding;
using crenel::embedding_bag;
using crenel::fold_blocks;
using crenel::gelu;
using crenel::glu;
using crenel::group_norm;
using crenel::hardsigmoid;
using crenel::hardswish;
using crenel::hardtanh;
using crenel::huber_loss;
using crenel::instance_norm;
using crenel::interpolate;
using crenel::kl_div;
using crenel::l1_loss;
using crenel::layer_norm;
using crenel::leaky_relu;
using crenel::linear;
using crenel::log_softmax;
using crenel::logsigmoid;
using crenel::max_pool;
using crenel::mish;
using crenel::mse_loss;
using crenel::nll_loss;
using crenel::normalize;
using crenel::one_hot;
using crenel::pad;
using crenel::pixel_shuffle;
using crenel::pixel_unshuffle;
using crenel::prelu;
using crenel::relu;
using crenel::relu6;
using crenel::rms_norm;
using crenel::scaled_dot_product_attention;
using crenel::selu;
using crenel::silu;
using crenel::smooth_l1_loss;
using crenel::softmax;
using crenel::softplus;
using crenel::unfold_blocks;

}  // namespace crenel::nn::functional
