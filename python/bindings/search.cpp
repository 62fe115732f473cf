#include "crenel/ops/search.h"

#include "crenel/ops/counting.h"
#include "define.h"

namespace crenel::python {
namespace {

Tensor search(const Tensor& sorted, const Operand& values, bool out_int32, bool right,
              std::optional<std::string_view> side, const Tensor& sorter) {
  CRENEL_CHECK(!side || side == "left" || side == "right", RuntimeError,
               "side must be 'left' or 'right', not '", *side, "'.");
  CRENEL_CHECK(!right || side != "left", RuntimeError, "right=True contradicts side='left'.");
  return searchsorted(sorted, values, {out_int32, right || side == "right", sorter});
}

/// The values alone, or a tuple of all that was asked for.
nb::any requested_parts(const Unique& found) {
  Tensors parts{found.values};
  if (found.inverse.defined()) parts.push_back(found.inverse);
  if (found.counts.defined()) parts.push_back(found.counts);
  return nb::borrow<nb::any>(parts.size() == 1 ? nb::cast(found.values) : to_python(parts));
}

void bind_counting(nb::module_& module) {
  def_op<kFunction | kMethod>(
      module, {"bincount", "How often each number from 0 on occurs, or the sum of its weights."},
      bincount, "weights"_a = nb::none(), "minlength"_a = 0);
  def_op<kFunction | kMethod>(
      module, {"unique", "The distinct elements or slices, ascending whatever `sorted` is."},
      +[](const Tensor& input, bool /*sorted*/, bool inverse, bool counts,
          std::optional<int64_t> dim) {
        return requested_parts(unique(input, {inverse, counts, dim}));
      },
      "sorted"_a = true, "return_inverse"_a = false, "return_counts"_a = false,
      "dim"_a = nb::none());
  def_op<kFunction | kMethod>(
      module, {"unique_consecutive", "The first of each run of equal elements or slices."},
      +[](const Tensor& input, bool inverse, bool counts, std::optional<int64_t> dim) {
        return requested_parts(unique_consecutive(input, {inverse, counts, dim}));
      },
      "return_inverse"_a = false, "return_counts"_a = false, "dim"_a = nb::none());
  def_op<kFunction>(module.attr("_functional"),
                    {"one_hot", "A new last dim with 1 at each class and 0 elsewhere.", "tensor"},
                    one_hot, "num_classes"_a = -1);
}

}  // namespace

void bind_search(nb::module_& module) {
  def_op<kOut>(
      module,
      {"searchsorted", "Where each value would go in a sorted last dim.", "sorted_sequence"},
      search, "input"_a, nb::kw_only(), "out_int32"_a = false, "right"_a = false,
      "side"_a = nb::none(), "sorter"_a = nb::none());
  def_op<kOut>(module, {"bucketize", "Which interval of sorted `boundaries` each value is in."},
               bucketize, "boundaries"_a, nb::kw_only(), "out_int32"_a = false, "right"_a = false);
  def_op<kOut>(
      module,
      {"isin", "Whether each element is in `test_elements`. The hint `assume_unique` is not used.",
       "elements"},
      +[](const Operand& elements, const Operand& candidates, bool /*assume_unique*/, bool invert) {
        return isin(elements, candidates, invert);
      },
      "test_elements"_a, nb::kw_only(), "assume_unique"_a = false, "invert"_a = false);
  bind_counting(module);
}

}  // namespace crenel::python
