#include "crenel/optim/checks.h"

namespace crenel::optim {

void check_like_parameters(const char* name, const Tensors& tensors, const Tensors& parameters,
                           bool allow_undefined) {
  CRENEL_CHECK(tensors.size() == parameters.size(), ValueError, "needs one ", name, " for each of ",
               parameters.size(), " parameters, but got ", tensors.size());
  for (int64_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    const Tensor& tensor = tensors[i];
    CRENEL_CHECK(parameter.defined(), ValueError, "parameter ", i, " is missing");
    if (!tensor.defined()) {
      CRENEL_CHECK(allow_undefined, ValueError, "the ", name, " of parameter ", i, " is missing");
      continue;
    }
    CRENEL_CHECK(tensor.dtype() == parameter.dtype() && tensor.shape() == parameter.shape() &&
                     tensor.device() == parameter.device(),
                 RuntimeError, "parameter ", i, " is ", parameter.dtype(), " of shape ",
                 parameter.shape(), ", but its ", name, " is ", tensor.dtype(), " of shape ",
                 tensor.shape(), ". They must match, on one device.");
  }
}

}  // namespace crenel::optim
