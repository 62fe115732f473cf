#include <nanobind/stl/pair.h>

#include "crenel/tensor/grad_mode.h"
#include "crenel/transforms/autograd.h"
#include "crenel/transforms/forward_ad.h"
#include "crenel/transforms/func.h"
#include "define.h"
#include "module.h"

// Transforms over flat tuples of tensors. The Python package gives them their public form.
namespace crenel::python {
namespace {

using Callback = nb::typed<nb::callable, nb::typed<nb::list, Tensor>(nb::typed<nb::list, Tensor>)>;

struct Pullback {
  std::function<Tensors(const Tensors&)> apply;
};

auto calling(const Callback& callback) {
  return [&callback](const Tensors& inputs) {
    Tensors outputs;
    CRENEL_CHECK(load(callback(nb::list(to_python(inputs))), outputs), TypeError,
                 "the function must return tensors.");
    return outputs;
  };
}

Randomness randomness_named(std::string_view name) {
  if (name == "error") return Randomness::Error;
  if (name == "same") return Randomness::Same;
  CRENEL_CHECK(name == "different", RuntimeError, "vmap: randomness is 'error', 'same' or ",
               "'different', but got '", name, "'.");
  return Randomness::Different;
}

void bind_grad_mode(nb::module_& module) {
  module.def("is_grad_enabled", is_grad_enabled, "Whether ops are being recorded for backward.");
  module.def("_swap_grad_mode", [](bool enabled) {
    const GradMode previous = GradMode::current();
    GradMode::set(enabled ? GradMode::enabled() : GradMode::disabled());
    return previous.muted_below;
  });
  module.def("_restore_grad_mode", [](int64_t saved) { GradMode::set({saved}); });
}

void bind_autograd(nb::module_& module) {
  def_method(
      "backward", "Add this tensor's gradient to the `grad` of each leaf that it depends on.",
      [](const Tensor& self, const Tensor& gradient, std::optional<bool> retain_graph,
         bool create_graph) {
        autograd::backward({self}, {gradient}, {retain_graph, create_graph});
      },
      "gradient"_a = nb::none(), "retain_graph"_a = nb::none(), "create_graph"_a = false);
  module.def("_backward", [](const Tensors& outputs, const OptionalTensors& cotangents,
                             std::optional<bool> retain_graph, bool create_graph) {
    autograd::backward(outputs, cotangents.tensors, {retain_graph, create_graph});
  });
  module.def("_grad",
             [](const Tensors& outputs, const Tensors& inputs, const OptionalTensors& cotangents,
                std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
               return OptionalTensors{autograd::grad(outputs, inputs, cotangents.tensors,
                                                     {retain_graph, create_graph}, allow_unused)};
             });

  module.def("_enter_dual_level", forward_ad::enter_dual_level);
  module.def("_exit_dual_level", forward_ad::exit_dual_level);
  module.def("_make_dual", forward_ad::make_dual);
  module.def("_unpack_dual", [](const Tensor& tensor) {
    const forward_ad::Dual dual = forward_ad::unpack_dual(tensor);
    return std::pair(dual.primal, std::optional(dual.tangent));
  });
}

void bind_func(nb::module_& module) {
  nb::class_<Pullback>(module, "_Pullback")
      .def("__call__",
           [](const Pullback& self, const Tensors& cotangents) { return self.apply(cotangents); });
  module.def("_vjp", [](const Callback& function, const Tensors& primals) {
    func::Vjp result = func::vjp(calling(function), primals);
    return std::pair(result.outputs, Pullback{std::move(result.pullback)});
  });
  module.def("_grad_and_value", [](const Callback& function, const Tensors& primals) {
    const func::GradAndValue result = func::grad_and_value(calling(function), primals);
    return std::pair(result.grads, result.value);
  });
  module.def("_jvp", [](const Callback& function, const Tensors& primals, const Tensors& tangents) {
    const func::Jvp result = func::jvp(calling(function), primals, tangents);
    return std::pair(result.outputs, result.tangents);
  });
  module.def("_vmap",
             [](const Callback& function, const Tensors& inputs, std::string_view randomness) {
               return func::vmap(calling(function), inputs, randomness_named(randomness));
             });
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_grad_mode(module);
  bind_autograd(module);
  bind_func(module);
}

}  // namespace crenel::python
