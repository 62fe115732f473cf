// The layers and the optimizer that only C++ programs use.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "crenel/crenel.h"

namespace crenel {
namespace {

struct TiedModel {
  TiedModel() { head.weight = embed.weight; }

  void visit(nn::Visitor visitor) const {
    nn::visit_child("embed", embed, visitor);
    nn::visit_child("norm", norm, visitor);
    nn::visit_child("head", head, visitor);
  }

  nn::Embedding embed{5, 3};
  nn::LayerNorm norm{{3}};
  nn::Linear head{3, 5, /*with_bias=*/false};
};

TEST(Layers, ASharedParameterIsVisitedUnderEachNameButListedOnce) {
  const TiedModel model;
  std::vector<std::string> names;

  model.visit([&](const std::string& name, const Tensor& /*parameter*/) { names.push_back(name); });

  EXPECT_EQ(names,
            (std::vector<std::string>{"embed.weight", "norm.weight", "norm.bias", "head.weight"}));
  EXPECT_EQ(nn::parameters(model).size(), 3);
}

TEST(AdamW, DecaysAndMovesOnlyParametersThatHaveAGradient) {
  const Tensor used = ones({1}, DType::Float64).set_requires_grad();
  const Tensor unused = ones({1}, DType::Float64).set_requires_grad();
  optim::AdamW optimizer({unused, used}, /*lr=*/0.1, /*weight_decay=*/0.5);

  // Under a constant gradient, each step moves a parameter by the learning rate.
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    autograd::backward({sum(used * 3)});
    optimizer.step();
  }

  EXPECT_NEAR(item(used).real(), (1 * 0.95 - 0.1) * 0.95 - 0.1, 1e-8);
  EXPECT_EQ(item(unused).real(), 1);
}

TEST(AdamW, RefusesListsOfDifferentLengths) {
  EXPECT_THROW(optim::adam_step({ones({1})}, {}, {}, {}), Error);
}

}  // namespace
}  // namespace crenel
