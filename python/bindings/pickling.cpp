#include <utility>

#include "crenel/tensor/host.h"
#include "define.h"
#include "module.h"

// What `pickle` and `copy.copy` ask of a tensor. crenel._pickling does the work.
namespace crenel::python {
namespace {

nb::bytes bytes_of(const Tensor& dense) {
  const int64_t size = checked_numel(with_first(itemsize(dense.dtype()), dense.shape()));
  nb::object bytes = checked(PyBytes_FromStringAndSize(nullptr, size));
  to_host(dense, dense.dtype(), PyBytes_AS_STRING(bytes.ptr()));
  return nb::borrow<nb::bytes>(bytes);
}

Tensor from_bytes(const nb::bytes& bytes, const Shape& shape, DType dtype) {
  const int64_t size = checked_numel(with_first(itemsize(dtype), shape));
  CRENEL_CHECK(std::cmp_equal(bytes.size(), size), ValueError, "a ", dtype, " tensor of shape ",
               shape, " has ", size, " bytes, not ", bytes.size(), ".");
  // Any byte but 0 is true, and kernels expect 1.
  return to(from_host(bytes.data(), shape, dtype == DType::Bool ? DType::UInt8 : dtype), dtype);
}

nb::object delegate(const char* function, const Tensor& tensor) {
  return nb::module_::import_("crenel._pickling").attr(function)(tensor);
}

}  // namespace

void bind_pickling(nb::module_& module) {
  module.def("_to_bytes", bytes_of, "tensor"_a);
  module.def("_from_bytes", from_bytes, "data"_a, "size"_a, "dtype"_a);
  def_method("__reduce__", "Pickle the elements and attributes, without graph or gradient.",
             [](const Tensor& self) { return nb::tuple(delegate("reduce_tensor", self)); });
  def_method("__copy__", "A new leaf that shares the memory and attributes.",
             [](const Tensor& self) -> nb::typed<nb::object, Tensor> {
               return delegate("shallow_copy", self);
             });
}

}  // namespace crenel::python
