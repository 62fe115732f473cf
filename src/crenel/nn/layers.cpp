#include "crenel/nn/layers.h"

#include "crenel/nn/init.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/normalization.h"

namespace crenel::nn {

Linear::Linear(int64_t in_features, int64_t out_features, bool with_bias, DType dtype)
    : weight(empty({out_features, in_features}, dtype).set_requires_grad()),
      bias(with_bias ? empty({out_features}, dtype).set_requires_grad() : Tensor()) {
  init::linear_(weight, bias);
}

Tensor Linear::operator()(const Tensor& input) const { return linear(input, weight, bias); }

void Linear::visit(Visitor visitor) const {
  visitor("weight", weight);
  if (bias.defined()) visitor("bias", bias);
}

Embedding::Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options, DType dtype)
    : weight(empty({rows, width}, dtype).set_requires_grad()), options(options) {
  init::embedding_(weight, options.padding_idx);
}

Tensor Embedding::operator()(const Tensor& ids) const { return embedding(ids, weight, options); }

void Embedding::visit(Visitor visitor) const { visitor("weight", weight); }

LayerNorm::LayerNorm(const Shape& normalized_shape, double eps, DType dtype)
    : weight(ones(normalized_shape, dtype).set_requires_grad()),
      bias(zeros(normalized_shape, dtype).set_requires_grad()),
      eps(eps) {}

Tensor LayerNorm::operator()(const Tensor& input) const {
  return layer_norm(input, weight.shape(), weight, bias, eps);
}

void LayerNorm::visit(Visitor visitor) const {
  visitor("weight", weight);
  visitor("bias", bias);
}

}  // namespace crenel::nn
