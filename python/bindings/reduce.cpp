#include "crenel/ops/reduce.h"

#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

/// Accumulates in the dtype of `out`, which may hold what the input's cannot.
template <auto kReduce>
Tensor accumulate(const Tensor& input, const Dims& dims, bool keepdim, std::optional<DType> dtype,
                  const Into& into) {
  if (!into.tensor.defined()) return kReduce(input, dims, keepdim, dtype);
  if (!dtype && can_cast(input.dtype(), into.tensor.dtype())) dtype = into.tensor.dtype();
  return compute_into(into, [&] { return kReduce(input, dims, keepdim, dtype); });
}

void bind_var(nb::module_& module) {
  constexpr Op kVar{"var", "The variance, which divides by the count less `correction` (or 1)."};
  def_op<kOut | kMethod>(
      module, kVar,
      +[](const Tensor& input, const Dims& dims, std::optional<double> correction, bool keepdim) {
        return var(input, dims, correction.value_or(1), keepdim);
      },
      "dim"_a = nb::none(), nb::kw_only(), "correction"_a = nb::none(), "keepdim"_a = false);
  def_op<kOut | kMethod>(
      module, kVar,
      +[](const Tensor& input, const Dims& dims, bool unbiased, bool keepdim) {
        return var(input, dims, unbiased ? 1 : 0, keepdim);
      },
      "dim"_a.none(), "unbiased"_a, "keepdim"_a = false);
  def_op<kFunction | kMethod>(
      module, kVar,
      +[](const Tensor& input, bool unbiased) { return var(input, {}, unbiased ? 1 : 0); },
      "unbiased"_a);
}

}  // namespace

void bind_reduce(nb::module_& module) {
  const auto def_reduction = [&](const Op& op, auto function, const auto&... more) {
    def_op<kOut | kMethod>(module, op, function, "dim"_a = nb::none(), "keepdim"_a = false,
                           more...);
  };
  def_reduction({"sum", "The sum over `dim`, or over all dims."}, accumulate<sum>, nb::kw_only(),
                "dtype"_a = nb::none());
  def_reduction({"mean", "The mean over `dim`, or over all dims."}, accumulate<mean>, nb::kw_only(),
                "dtype"_a = nb::none());
  def_reduction({"amax", "The largest element over `dim`, or over all dims."}, amax);
  def_reduction({"amin", "The smallest element over `dim`, or over all dims."}, amin);
  def_reduction({"argmax", "Where the largest element is, along `dim` or flattened."}, argmax);
  def_reduction({"argmin", "Where the smallest element is, along `dim` or flattened."}, argmin);
  bind_var(module);
}

}  // namespace crenel::python
