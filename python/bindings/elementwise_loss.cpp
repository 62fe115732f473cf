#include "crenel/ops/elementwise_loss.h"

#include "define.h"
#include "module.h"

namespace crenel::python {

// PyTorch has deprecated parameters before `reduction`, so from there on only keywords agree.
void bind_elementwise_loss(nb::module_& module) {
  const nb::object scope = module.attr("_functional");
  const auto reduction = "reduction"_a = "mean";
  const auto weight = "weight"_a = nb::none();
  def_op<kFunction>(scope, {"mse_loss", "The squared error."}, mse_loss, "target"_a, nb::kw_only(),
                    reduction, weight);
  def_op<kFunction>(scope, {"l1_loss", "The absolute error."}, l1_loss, "target"_a, nb::kw_only(),
                    reduction, weight);
  def_op<kFunction>(scope, {"huber_loss", "Half the squared error, but linear beyond `delta`."},
                    huber_loss, "target"_a, reduction, "delta"_a = 1.0, weight);
  def_op<kFunction>(scope, {"smooth_l1_loss", "The absolute error, but quadratic within `beta`."},
                    smooth_l1_loss, "target"_a, nb::kw_only(), reduction, "beta"_a = 1.0);
  def_op<kFunction>(scope, {"binary_cross_entropy", "The loss of probabilities of yes or no."},
                    binary_cross_entropy, "target"_a, weight, nb::kw_only(), reduction);
  def_op<kFunction>(scope, {"binary_cross_entropy_with_logits", "The loss of logits of yes or no."},
                    binary_cross_entropy_with_logits, "target"_a, weight, nb::kw_only(), reduction,
                    "pos_weight"_a = nb::none());
  def_op<kFunction>(scope, {"kl_div", "How far log-probabilities diverge from the target."}, kl_div,
                    "target"_a, nb::kw_only(), reduction, "log_target"_a = false);
}

}  // namespace crenel::python
