// Trains on sequences of different lengths, with no padding, through the C++ API alone.
//
// The task needs attention: a sequence of random tokens ends in a key, and its class is whether
// that key appears among the other tokens. Exits with 1 unless the model learns it.

#include <cstdio>
#include <exception>
#include <random>
#include <vector>

#include "crenel/crenel.h"

namespace {

using crenel::Tensor;
namespace nn = crenel::nn;

constexpr int64_t kSymbols = 8;  // Token s is a symbol, and token kSymbols + s is the key for it.
constexpr int64_t kLongest = 12;
constexpr int64_t kWidth = 32;
constexpr int64_t kHeads = 2;

struct Batch {
  Tensor tokens;  // Jagged [B, j]
  Tensor labels;  // [B]
};

Batch random_batch(std::mt19937& random, int64_t size) {
  std::uniform_int_distribution<int64_t> symbol(0, kSymbols - 1);
  std::uniform_int_distribution<int64_t> length(1, kLongest);
  std::vector<int64_t> tokens;
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t key = symbol(random);
    bool found = false;
    for (int64_t left = length(random); left > 0; --left) {
      tokens.push_back(symbol(random));
      found = found || tokens.back() == key;
    }
    tokens.push_back(kSymbols + key);
    offsets.push_back(static_cast<int64_t>(tokens.size()));
    labels.push_back(found ? 1 : 0);
  }
  return {crenel::nested::nested_tensor_from_jagged(crenel::from_integers(tokens),
                                                    crenel::from_integers(offsets)),
          crenel::from_integers(labels)};
}

struct Classifier {
  nn::Embedding embed{2 * kSymbols, kWidth};
  nn::Linear qkv{kWidth, 3 * kWidth};
  nn::LayerNorm norm{{kWidth}};
  nn::Linear head{kWidth, 2};

  Tensor operator()(const Tensor& tokens) const {
    const Tensor x = embed(tokens);  // [B, j, width]
    crenel::Tensors parts = chunk(qkv(x), 3, -1);
    for (Tensor& part : parts) part = transpose(unflatten(part, -1, {kHeads, -1}), 1, 2);
    const Tensor mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2]);
    const Tensor hidden = gelu(norm(x + flatten(transpose(mixed, 1, 2), -2)));
    return head(mean(hidden, {1}));  // A mean over the ragged dim is dense: [B, width].
  }

  void visit(nn::Visitor visitor) const {
    nn::visit_child("embed", embed, visitor);
    nn::visit_child("qkv", qkv, visitor);
    nn::visit_child("norm", norm, visitor);
    nn::visit_child("head", head, visitor);
  }
};

double accuracy(const Classifier& model, const Batch& batch) {
  const crenel::NoGrad no_grad;
  const Tensor right = eq(argmax(model(batch.tokens), 1), batch.labels);
  return item(mean(to(right, crenel::DType::Float64))).real();
}

double train_and_test() {
  constexpr int kSteps = 400;
  constexpr double kRate = 1e-2;
  crenel::manual_seed(0);
  std::mt19937 random(0);
  const Classifier model;
  crenel::optim::AdamW optimizer(nn::parameters(model));
  for (int step = 0; step < kSteps; ++step) {
    const Batch batch = random_batch(random, 64);
    const Tensor loss = cross_entropy(model(batch.tokens), batch.labels);
    optimizer.zero_grad();
    crenel::autograd::backward({loss});
    optimizer.options().lr = kRate * (kSteps - step) / kSteps;
    optimizer.step();
    if (step % 100 == 0) std::printf("step %3d  loss %.4f\n", step, item(loss).real());
  }
  return accuracy(model, random_batch(random, 2000));
}

}  // namespace

int main() {
  try {
    const double result = train_and_test();
    std::printf("accuracy on new sequences: %.1f%%\n", 100 * result);
    return result >= 0.95 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
