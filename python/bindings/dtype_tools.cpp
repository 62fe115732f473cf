#include <nanobind/stl/string.h>

#include "crenel/core/limits.h"
#include "crenel/ops/reinterpret.h"
#include "define.h"

namespace crenel::python {
namespace {

template <class Limits>
struct Info : Limits {
  DType dtype;
};

/// `python_type` is the built-in that stands for the dtype `widest`.
template <class Limits>
nb::class_<Info<Limits>> def_info(nb::module_& module, const Op& op, Limits (*limits_of)(DType),
                                  PyTypeObject* python_type, DType widest) {
  using Object = Info<Limits>;
  const auto create = [=](Object* self, DType dtype) {
    const OpScope scope(op.names);
    new (self) Object{limits_of(dtype), real_dtype(dtype)};
  };
  return nb::class_<Object>(module, op.names, op.doc, nb::is_final())
      .def("__init__", create, "type"_a)
      .def(
          "__init__",
          [=](Object* self, const nb::type_object& type) {
            if (type.ptr() != reinterpret_cast<PyObject*>(python_type)) throw nb::next_overload();
            create(self, widest);
          },
          "type"_a)
      .def_ro("max", &Limits::max, "The largest finite number.")
      .def_prop_ro(
          "bits", [](const Object& self) { return 8 * itemsize(self.dtype); },
          "The bits in one number.")
      .def_prop_ro(
          "dtype", [](const Object& self) { return name(self.dtype); }, "The name of the dtype.")
      .def(
          "__eq__", [](const Object& a, const Object& b) { return a.dtype == b.dtype; },
          nb::is_operator());
}

void bind_finfo(nb::module_& module) {
  using Object = Info<FloatLimits>;
  def_info(module, {"finfo", "The limits of a floating dtype, or of a complex one's parts."},
           float_limits, &PyFloat_Type, DType::Float64)
      .def("__init__",
           [](Object* self) {
             new (self) Object{float_limits(default_dtype()), default_dtype()};
           })
      .def_prop_ro(
          "min", [](const Object& self) { return -self.max; }, "The lowest finite number.")
      .def_ro("eps", &FloatLimits::eps, "The gap from 1 to the next number.")
      .def_ro("tiny", &FloatLimits::smallest_normal, "The same as `smallest_normal`.")
      .def_ro("smallest_normal", &FloatLimits::smallest_normal,
              "The least positive number with full precision.")
      .def_ro("resolution", &FloatLimits::resolution, "The precision, as a power of ten.")
      .def("__repr__", [](const Object& self) {
        return concat("finfo(resolution=", self.resolution, ", min=", -self.max, ", max=", self.max,
                      ", eps=", self.eps, ", smallest_normal=", self.smallest_normal,
                      ", dtype=", self.dtype, ")");
      });
}

void bind_iinfo(nb::module_& module) {
  def_info(module, {"iinfo", "The limits of an integer dtype."}, integer_limits, &PyLong_Type,
           DType::Int64)
      .def_ro("min", &IntegerLimits::min, "The lowest number.")
      .def("__repr__", [](const Info<IntegerLimits>& self) {
        return concat("iinfo(min=", self.min, ", max=", self.max, ", dtype=", self.dtype, ")");
      });
}

}  // namespace

void bind_dtype_tools(nb::module_& module) {
  bind_finfo(module);
  bind_iinfo(module);
  module.def("set_default_dtype", set_default_dtype, "d"_a,
             "Set the dtype that Python floats and the factories get.");
  def_op<kMethod>(module, {"view", "The same bytes read as another dtype, with no derivative."},
                  view_dtype, "dtype"_a);
}

}  // namespace crenel::python
