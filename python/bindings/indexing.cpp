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

int64_t to_position(nb::handle item) {
  const int64_t position = PyNumber_AsSsize_t(item.ptr(), PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

Index to_index(nb::handle item) {
  if (PyLong_CheckExact(item.ptr())) return to_position(item);
  if (PySlice_Check(item.ptr())) {
    const auto* slice = reinterpret_cast<PySliceObject*>(item.ptr());
    return SliceIndex{slice_bound(slice->start), slice_bound(slice->stop),
                      slice_bound(slice->step).value_or(1)};
  }
  if (item.is_none()) return NewAxis();
  if (item.ptr() == Py_Ellipsis) return Ellipsis();
  if (const Tensor* tensor = tensor_in(item)) return *tensor;
  if (!is_sequence(item) && is_integer(item)) return to_position(item);
  CRENEL_CHECK(is_sequence(item) || PyBool_Check(item.ptr()) || is_numpy_number(item), IndexError,
               "an index is an integer, a slice, None, ..., a bool, a tensor or a sequence, but "
               "got ",
               class_name(item), ".");
  // Copied, because backward could not tell that an array had changed.
  const Tensor tensor = tensor_from(item, {}, Sharing::Never);
  return tensor.numel() == 0 && !is_numpy_array(item) ? to(tensor, DType::Int64) : tensor;
}

/// PyTorch reads a short list that holds more than numbers as a tuple, and warns that it does.
bool stands_for_tuple(nb::handle key) {
  constexpr size_t kLongest = 31;
  if (!PyList_Check(key.ptr()) || nb::len(key) > kLongest) return false;
  for (const nb::handle item : key) {
    if (item.is_none() || item.ptr() == Py_Ellipsis || PySlice_Check(item.ptr()) ||
        tensor_in(item) != nullptr || is_sequence(item)) {
      const char* advice =
          "a list that holds more than numbers indexes like a tuple. Write "
          "x[tuple(items)] for that, or x[tensor(items)] for positions.";
      if (PyErr_WarnEx(PyExc_UserWarning, advice, 1) != 0) throw nb::python_error();
      return true;
    }
  }
  return false;
}

Indices to_indices(nb::handle key) {
  if (stands_for_tuple(key)) return to_indices(checked(PySequence_Tuple(key.ptr())));
  if (!PyTuple_Check(key.ptr())) return {to_index(key)};
  Indices indices;
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(to_index(item));
  return indices;
}

std::span<const Index> span_of(const Indices& indices) { return {indices.begin(), indices.end()}; }

}  // namespace

void bind_indexing(nb::module_& module) {
  def_method(
      "__getitem__", "A view, or a copy if `key` has a mask or a sequence of positions.",
      [](const Tensor& self, nb::handle key) { return index(self, span_of(to_indices(key))); },
      "key"_a.none());
  def_method(
      "__setitem__", "Overwrite `self[key]`. Of several values for one element, the last stays.",
      [](const Tensor& self, nb::handle key, const Operand& value) {
        assign(self, span_of(to_indices(key)), value);
      },
      "key"_a.none(), "value"_a);

  constexpr unsigned kWrite = kMethod | kInPlace;
  def_op<kFunction | kWrite>(module,
                             {"index_put", "Write `values` at `indices`, or add them there."},
                             index_put, "indices"_a, "values"_a, "accumulate"_a = false);
  def_op<kFunction>(
      module, {"index_put_", "In place: Write `values` at `indices`, or add them there."},
      +[](const Tensor& input, const Tensors& indices, const Tensor& values, bool accumulate) {
        return index_put(input, indices, values, accumulate, in_place(input));
      },
      "indices"_a, "values"_a, "accumulate"_a = false);
  def_op<kOut | kMethod>(module, {"index_select", "The slices along `dim` that `index` names."},
                         index_select, "dim"_a, "index"_a);
  def_op<kOut | kWrite>(module, {"index_add", "Add `alpha * source` to the slices named."},
                        index_add, "dim"_a, "index"_a, "source"_a, nb::kw_only(), "alpha"_a = 1);
  def_op<kOut | kWrite>(module, {"index_copy", "Replace the slices named by those of `source`."},
                        index_copy, "dim"_a, "index"_a, "source"_a);
  def_op<kFunction | kWrite>(module, {"index_fill", "Fill the slices named with `value`."},
                             index_fill, "dim"_a, "index"_a, "value"_a);
}

}  // namespace crenel::python
