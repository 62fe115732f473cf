#include "crenel/ops/channel_norms.h"
#include "crenel/ops/rescaling.h"
#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

auto taking_options(decltype(&batch_norm) norm) {
  return [=](const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
             const Tensor& weight, const Tensor& bias, bool training, double momentum, double eps) {
    return norm(input, {running_mean, running_var, weight, bias, training, momentum, eps});
  };
}

Tensor divide_by_rms(const Tensor& input, const Sizes& shape, const Tensor& weight,
                     std::optional<double> eps) {
  return rms_norm(input, shape.like(input), weight, eps);
}

}  // namespace

void bind_normalization(nb::module_& module) {
  const nb::object scope = module.attr("_functional");
  def_op<kFunction>(
      scope, {"batch_norm", "Normalise each channel; in training, update the running statistics."},
      taking_options(batch_norm), "running_mean"_a.none(), "running_var"_a.none(),
      "weight"_a = nb::none(), "bias"_a = nb::none(), "training"_a = false, "momentum"_a = 0.1,
      "eps"_a = 1e-5);
  def_op<kFunction>(scope, {"instance_norm", "Normalise each channel of each sample."},
                    taking_options(instance_norm), "running_mean"_a = nb::none(),
                    "running_var"_a = nb::none(), "weight"_a = nb::none(), "bias"_a = nb::none(),
                    "use_input_stats"_a = true, "momentum"_a = 0.1, "eps"_a = 1e-5);
  def_op<kFunction>(scope, {"group_norm", "Normalise each group of channels of each sample."},
                    group_norm, "num_groups"_a, "weight"_a = nb::none(), "bias"_a = nb::none(),
                    "eps"_a = 1e-5);
  def_op<kOut>(scope, {"normalize", "Divide by the p-norm along `dim`, or by `eps` if larger."},
               normalize, "p"_a = 2.0, "dim"_a.none() = 1, "eps"_a = 1e-12);

  for (const nb::handle owner : {nb::handle(scope), nb::handle(module)}) {
    def_op<kFunction>(owner, {"rms_norm", "Divide by the root mean square over the last dims."},
                      divide_by_rms, "normalized_shape"_a, "weight"_a = nb::none(),
                      "eps"_a = nb::none());
    def_op<kFunction>(owner, {"cosine_similarity", "The cosine of the angle along `dim`.", "x1"},
                      cosine_similarity, "x2"_a, "dim"_a = 1, "eps"_a = 1e-8);
  }
}

}  // namespace crenel::python
