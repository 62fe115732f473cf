#include "crenel/ops/indexing.h"

#include "data.h"
#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

using Indices = SmallVector<Index, 4>;

/// Clamped to 64 bits, as Python does for a list.
std::optional<int64_t> slice_bound(PyObject* bound) {
  if (bound == Py_None) return std::nullopt;
  const int64_t value = PyNumber_AsSsize_t(bound, nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

/// Whether NumPy and PyTorch would gather with `item`, and not make a view.
bool is_advanced(nb::handle item) {
  if (const Tensor* tensor = tensor_in(item)) {
    return tensor->dim() > 0 || tensor->dtype() == DType::Bool || tensor->dtype() == DType::UInt8;
  }
  return PyBool_Check(item.ptr()) || is_list(item) || is_numpy_array(item);
}

Index to_index(nb::handle item) {
  if (PySlice_Check(item.ptr())) {
    const auto* slice = reinterpret_cast<PySliceObject*>(item.ptr());
    return SliceIndex{slice_bound(slice->start), slice_bound(slice->stop),
                      slice_bound(slice->step).value_or(1)};
  }
  if (item.is_none()) return NewAxis();
  if (item.ptr() == Py_Ellipsis) return Ellipsis();
  if (!PyLong_CheckExact(item.ptr())) {
    CRENEL_CHECK(!is_advanced(item), NotImplementedError, "indexing with a ", class_name(item),
                 " is not implemented. Use index_select() for positions, or where() for a mask.");
    CRENEL_CHECK(is_integer(item), IndexError,
                 "an index is an integer, a slice, None or ..., but got ", class_name(item), ".");
  }
  const int64_t position = PyNumber_AsSsize_t(item.ptr(), PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

Indices to_indices(nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return {to_index(key)};
  Indices indices;
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(to_index(item));
  return indices;
}

std::span<const Index> span_of(const Indices& indices) { return {indices.begin(), indices.end()}; }

}  // namespace

void bind_indexing(nb::module_& module) {
  def_method(
      "__getitem__", "A view, by integers, slices, None and an ellipsis.",
      [](const Tensor& self, nb::handle key) { return index(self, span_of(to_indices(key))); },
      "key"_a.none());
  def_method(
      "__setitem__", "Overwrite `self[key]`.",
      [](const Tensor& self, nb::handle key, const Operand& value) {
        assign(self, span_of(to_indices(key)), value);
      },
      "key"_a.none(), "value"_a);
  def_op<kOut | kMethod>(module, {"index_select", "The slices along `dim` that `index` names."},
                         index_select, "dim"_a, "index"_a);
}

}  // namespace crenel::python
