#include "crenel/optim/sgd.h"

#include "crenel/ops/conversion.h"
#include "crenel/ops/pointwise.h"
#include "crenel/optim/checks.h"
#include "crenel/tensor/grad_mode.h"

namespace crenel::optim {
namespace {

Tensor with_momentum(const Tensor& direction, Tensor& buffer, const SgdOptions& options) {
  if (buffer.defined()) {
    mul(buffer, options.momentum, in_place(buffer));
    add(buffer, direction, 1 - options.dampening, in_place(buffer));
  } else {
    buffer = clone(direction);
  }
  return options.nesterov ? add(direction, buffer, options.momentum) : buffer;
}

}  // namespace

void validate(const SgdOptions& options) {
  const OpScope scope("SGD");
  check_not_negative("lr", options.lr);
  check_not_negative("momentum", options.momentum);
  check_not_negative("weight_decay", options.weight_decay);
  CRENEL_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0), ValueError,
               "nesterov needs a momentum above 0 and no dampening, but got momentum ",
               options.momentum, " and dampening ", options.dampening);
}

void sgd_step(const Tensors& parameters, const Tensors& gradients, Tensors& momentum_buffers,
              const SgdOptions& options) {
  const OpScope scope("SGD");
  check_like_parameters("gradient", gradients, parameters);
  if (options.momentum != 0) {
    check_like_parameters("momentum_buffer", momentum_buffers, parameters,
                          /*allow_undefined=*/true);
  }

  const NoGrad no_grad;
  for (int64_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    Tensor direction = options.maximize ? neg(gradients[i]) : gradients[i];
    if (options.weight_decay != 0) direction = add(direction, parameter, options.weight_decay);
    if (options.momentum != 0) direction = with_momentum(direction, momentum_buffers[i], options);
    add(parameter, direction, -options.lr, in_place(parameter));
  }
}

}  // namespace crenel::optim
