#pragma once

#include <algorithm>
#include <string>

#include "crenel/core/function_ref.h"
#include "crenel/ops/embedding.h"

// A layer is a struct of tensors with `operator()` and `visit`. A model is any struct with the same
// two members, whose `visit` calls `visit_child` on each of its layers. Copies share their tensors.
namespace crenel::nn {

/// Is called with each parameter and its dotted name.
using Visitor = FunctionRef<void(const std::string& name, const Tensor& parameter)>;

template <class Layer>
void visit_child(const std::string& name, const Layer& child, Visitor visitor) {
  child.visit([&](const std::string& inner, const Tensor& parameter) {
    visitor(name + "." + inner, parameter);
  });
}

/// A parameter that several layers share is listed once.
template <class Model>
Tensors parameters(const Model& model) {
  Tensors all;
  model.visit([&](const std::string& /*name*/, const Tensor& parameter) {
    const auto is_it = [&](const Tensor& other) { return other.is(parameter); };
    if (std::ranges::none_of(all, is_it)) all.push_back(parameter);
  });
  return all;
}

struct Linear {
  Linear(int64_t in_features, int64_t out_features, bool with_bias = true,
         DType dtype = default_dtype());

  Tensor operator()(const Tensor& input) const;
  void visit(Visitor visitor) const;

  Tensor weight;  // [out_features, in_features]
  Tensor bias;    // Optional [out_features]
};

struct Embedding {
  Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options = {},
            DType dtype = default_dtype());

  Tensor operator()(const Tensor& ids) const;
  void visit(Visitor visitor) const;

  Tensor weight;  // [rows, width]
  EmbeddingOptions options;
};

struct LayerNorm {
  explicit LayerNorm(const Shape& normalized_shape, double eps = 1e-5,
                     DType dtype = default_dtype());

  Tensor operator()(const Tensor& input) const;
  void visit(Visitor visitor) const;

  Tensor weight;
  Tensor bias;
  double eps;
};

}  // namespace crenel::nn
