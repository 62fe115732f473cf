#include "crenel/optim/adam.h"
#include "crenel/optim/sgd.h"
#include "module.h"

namespace crenel::python {

// Options are built from their fields in order, by crenel.optim alone.
void bind_optim(nb::module_& module) {
  using optim::SgdOptions;

  nb::class_<SgdOptions>(module, "_SgdOptions")
      .def(nb::init<double, double, double, double, bool, bool>())
      .def("validate", nb::overload_cast<const SgdOptions&>(optim::validate));
  module.def("_sgd_step", [](const Tensors& parameters, const Tensors& gradients,
                             OptionalTensors momentum_buffers, const SgdOptions& options) {
    optim::sgd_step(parameters, gradients, momentum_buffers.tensors, options);
    return momentum_buffers;
  });

  nb::class_<AdamOptions>(module, "_AdamOptions")
      .def(nb::init<double, double, double, double, double, bool, bool>())
      .def("validate", nb::overload_cast<const AdamOptions&>(optim::validate));
  module.def("_adam_step",
             [](const Tensors& parameters, const Tensors& gradients, Tensors step, Tensors exp_avg,
                Tensors exp_avg_sq, Tensors max_exp_avg_sq, const AdamOptions& options) {
               const optim::AdamState state{std::move(step), std::move(exp_avg),
                                            std::move(exp_avg_sq), std::move(max_exp_avg_sq)};
               optim::adam_step(parameters, gradients, state, options);
             });
}

}  // namespace crenel::python
