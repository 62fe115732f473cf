#include <nanobind/stl/pair.h>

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

}  // namespace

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

}  // namespace crenel::python
