#include "crenel/nn/init.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "crenel/core/error.h"
#include "crenel/ops/random.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/write.h"
#include "crenel/tensor/grad_mode.h"

namespace crenel::nn::init {
namespace {

/// How many weights feed one output, and how many one input feeds.
struct Fans {
  double in;
  double out;
};

Fans fans_of(const Tensor& weight) {
  const Shape shape = weight.shape();
  CRENEL_CHECK(shape.size() >= 2 && !weight.is_jagged(), ValueError,
               "needs a dense weight of at least 2 dims to find its fan in and fan out, but got ",
               "shape ", shape, ". For a bias, use zeros_ or uniform_.");
  const int64_t field = numel(without_dim(without_dim(shape, 0), 0));
  return {static_cast<double>(shape[1] * field), static_cast<double>(shape[0] * field)};
}

/// A fan of zero belongs to a weight with no elements.
double over_root(double gain, double fan) { return fan > 0 ? gain / std::sqrt(fan) : 0; }

double xavier_deviation(const Tensor& weight, double gain) {
  const Fans fans = fans_of(weight);
  return over_root(gain, (fans.in + fans.out) / 2);
}

double kaiming_deviation(const Tensor& weight, double slope, std::string_view mode,
                         std::string_view nonlinearity) {
  CRENEL_CHECK(mode == "fan_in" || mode == "fan_out", ValueError,
               "mode must be 'fan_in' or 'fan_out', but got '", mode, "'");
  const Fans fans = fans_of(weight);
  return over_root(calculate_gain(nonlinearity, slope), mode == "fan_in" ? fans.in : fans.out);
}

Tensor uniform_with_deviation_(const Tensor& weight, double deviation, Generator* generator) {
  const double bound = std::numbers::sqrt3 * deviation;
  return init::uniform_(weight, -bound, bound, generator);
}

}  // namespace

double calculate_gain(std::string_view nonlinearity, std::optional<double> slope) {
  const OpScope scope("calculate_gain");
  constexpr std::array<std::string_view, 8> kUnitGain{
      "linear",           "conv1d",           "conv2d",           "conv3d",
      "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "sigmoid"};
  if (std::ranges::find(kUnitGain, nonlinearity) != kUnitGain.end()) return 1;
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "selu") return 0.75;
  CRENEL_CHECK(nonlinearity == "leaky_relu", ValueError, "unknown nonlinearity '", nonlinearity,
               "'. Use 'linear', 'sigmoid', 'tanh', 'relu', 'leaky_relu', 'selu' or the name of a ",
               "convolution, such as 'conv2d'.");
  return std::sqrt(2 / (1 + std::pow(slope.value_or(0.01), 2)));
}

Tensor constant_(const Tensor& tensor, const Scalar& value) {
  const OpScope scope("constant_");
  const NoGrad no_grad;
  return fill_(tensor, value);
}

Tensor uniform_(const Tensor& tensor, double from, double to, Generator* generator) {
  const NoGrad no_grad;
  return crenel::uniform_(tensor, from, to, generator);
}

Tensor normal_(const Tensor& tensor, double mean, double std, Generator* generator) {
  const NoGrad no_grad;
  return crenel::normal_(tensor, mean, std, generator);
}

Tensor xavier_uniform_(const Tensor& weight, double gain, Generator* generator) {
  const OpScope scope("xavier_uniform_");
  return uniform_with_deviation_(weight, xavier_deviation(weight, gain), generator);
}

Tensor xavier_normal_(const Tensor& weight, double gain, Generator* generator) {
  const OpScope scope("xavier_normal_");
  return init::normal_(weight, 0, xavier_deviation(weight, gain), generator);
}

Tensor kaiming_uniform_(const Tensor& weight, double slope, std::string_view mode,
                        std::string_view nonlinearity, Generator* generator) {
  const OpScope scope("kaiming_uniform_");
  return uniform_with_deviation_(weight, kaiming_deviation(weight, slope, mode, nonlinearity),
                                 generator);
}

Tensor kaiming_normal_(const Tensor& weight, double slope, std::string_view mode,
                       std::string_view nonlinearity, Generator* generator) {
  const OpScope scope("kaiming_normal_");
  return init::normal_(weight, 0, kaiming_deviation(weight, slope, mode, nonlinearity), generator);
}

void linear_(const Tensor& weight, const Tensor& bias) {
  const OpScope scope("Linear");
  const double bound = over_root(1, fans_of(weight).in);
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

void embedding_(const Tensor& table, std::optional<int64_t> padding_idx) {
  const OpScope scope("Embedding");
  const NoGrad no_grad;
  crenel::normal_(table);
  if (padding_idx) zero_(select(table, 0, *padding_idx));
}

}  // namespace crenel::nn::init
