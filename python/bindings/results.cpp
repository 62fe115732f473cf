#include "results.h"

namespace crenel::python::detail {

nb::handle return_type(const char* name) {
  return nb::getattr(nb::module_::import_("crenel.return_types"), name).release();
}

nb::object named_tuple(nb::handle type, const Tensors& tensors) {
  const nb::object arguments = checked(PyTuple_Pack(1, to_python(tensors).ptr()));
  return checked(
      PyTuple_Type.tp_new(reinterpret_cast<PyTypeObject*>(type.ptr()), arguments.ptr(), nullptr));
}

Tensors store_results(const Tensors& results, const Tensors& destinations) {
  CRENEL_CHECK(destinations.size() == results.size(), TypeError, "out must hold ", results.size(),
               " tensors, one for each result, but holds ", destinations.size(), ".");
  for (int64_t i = 0; i < results.size(); ++i) {
    // Another dtype might not hold a position exactly.
    const DType from = results[i].dtype();
    const DType to = destinations[i].dtype();
    CRENEL_CHECK(is_inexact(from) ? can_cast(from, to) : from == to, RuntimeError, "result ", i,
                 " is ", from, ", but out[", i, "] is ", to, ". Convert that tensor first.");
  }
  for (int64_t i = 0; i < results.size(); ++i) {
    compute_into(out(destinations[i]), [&] { return results[i]; });
  }
  return destinations;
}

}  // namespace crenel::python::detail
