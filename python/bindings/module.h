#pragma once

#include "casters.h"

// Each is defined in the file of its name, and adds that file's part to the module.
namespace crenel::python {

void bind_constants(nb::module_& module);
void bind_size(nb::module_& module);
void bind_tensor(nb::module_& module);

void bind_conversion(nb::module_& module);
void bind_data(nb::module_& module);
void bind_factories(nb::module_& module);
void bind_functional(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_init(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_nested(nb::module_& module);
void bind_numpy(nb::module_& module);
void bind_operators();
void bind_optim(nb::module_& module);
void bind_pointwise(nb::module_& module);
void bind_protocols();
void bind_reduce(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_views(nb::module_& module);

}  // namespace crenel::python
