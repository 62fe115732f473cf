#include "crenel/ops/order.h"

#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "results.h"

namespace crenel::python {
namespace {

using OfAll = Tensor (*)(const Tensor&);
using AlongDim = ValuesAndIndices (*)(const Tensor&, int64_t, bool);

template <TypeName kName>
void def_choice(nb::module_& module, const char* doc, OfAll of_all, AlongDim along_dim) {
  def_op<kOut | kMethod>(module, {kName.text, doc}, of_all);
  def_results<kOut | kMethod, kName>(module, {kName.text, doc}, along_dim, "dim"_a,
                                     "keepdim"_a = false);
}

template <auto kChoose>
Tensor of_two(const Tensor& input, const Tensor& other, const Into& into) {
  return kChoose(input, other, into);
}

}  // namespace

void bind_order(nb::module_& module) {
  def_choice<"max">(
      module, "The largest element; along `dim`, also where it is.",
      [](const Tensor& input) { return amax(input); }, max);
  def_choice<"min">(
      module, "The smallest element; along `dim`, also where it is.",
      [](const Tensor& input) { return amin(input); }, min);
  def_op<kOut | kMethod>(module, {"max", "As `maximum`."}, of_two<maximum>, "other"_a);
  def_op<kOut | kMethod>(module, {"min", "As `minimum`."}, of_two<minimum>, "other"_a);
  def_choice<"median">(module, "The lower middle element; along `dim`, also where it is.", median,
                       median);
  def_choice<"nanmedian">(module, "The `median` of what is not NaN.", nanmedian, nanmedian);
  def_results<kOut | kMethod, "kthvalue">(
      module, {"kthvalue", "The `k`-th smallest element along `dim`, and where it is."}, kthvalue,
      "k"_a, "dim"_a = -1, "keepdim"_a = false);
  def_results<kOut | kMethod, "cummax">(
      module, {"cummax", "The largest element so far, and where it is."}, cummax, "dim"_a);
  def_results<kOut | kMethod, "cummin">(
      module, {"cummin", "The smallest element so far, and where it is."}, cummin, "dim"_a);

  def_results<kOut | kMethod, "sort">(
      module, {"sort", "The elements in order, and where they were. It is always `stable`."},
      +[](const Tensor& input, int64_t dim, bool descending, std::optional<bool> /*stable*/) {
        return sort(input, dim, descending);
      },
      "dim"_a = -1, "descending"_a = false, "stable"_a = false);
  def_op<kOut | kMethod>(
      module, {"argsort", "The positions that sort `dim`. It is always `stable`."},
      +[](const Tensor& input, int64_t dim, bool descending, bool /*stable*/) {
        return argsort(input, dim, descending);
      },
      "dim"_a = -1, "descending"_a = false, "stable"_a = false);
  def_results<kOut | kMethod, "topk">(
      module,
      {"topk", "The `k` largest or smallest elements, always `sorted`, and where they are."},
      +[](const Tensor& input, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
        return topk(input, k, dim, largest);
      },
      "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true);
}

}  // namespace crenel::python
