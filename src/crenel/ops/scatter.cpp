#include "crenel/ops/scatter.h"

#include "crenel/ops/factories.h"
#include "crenel/ops/gather.h"
#include "crenel/ops/index_arguments.h"
#include "crenel/ops/order.h"
#include "crenel/ops/pointwise.h"
#include "crenel/tensor/prim/regions.h"

namespace crenel {
namespace {

/// The part of `source` that the index covers.
Tensor covered_part(const Operand& source, const Tensor& input, const Shape& grid) {
  if (source.is_number()) return prim::expand(as_fill_value(source, input.dtype()), grid);
  check_dense("the source", source.tensor());
  check_same_dtype("the source", source.tensor(), input);
  Tensor part = with_a_dim(source.tensor());
  if (numel(grid) == 0) return prim::reshape(prim::slice(flattened(part), {0, 0, 0}), grid);
  for (int64_t d = 0; d < grid.size(); ++d) {
    CRENEL_CHECK(part.dim() == grid.size() && part.size(d) >= grid[d], RuntimeError,
                 "the source, of shape ", source.tensor().shape(),
                 ", must have as many dims as the index, of shape ", grid, ", and be no shorter.");
    if (part.size(d) > grid[d]) part = prim::slice(part, {d, 0, grid[d]});
  }
  return part;
}

/// One call's checked arguments.
class Scatter {
 public:
  Scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source,
          bool include_self = true)
      : input_(input), dim_(wrap_dim(dim, input.dim())), include_self_(include_self) {
    check_dense("the input", input);
    lookup_ = lookup_by_element(with_a_dim(input).shape(), dim_, index);
    source_ = covered_part(source, input, lookup_.grid);
  }

  Tensor combined(Combine combine, const Into& into) const {
    const bool needs_derivatives =
        is_inexact(input_.dtype()) && !(is_untracked(input_) && is_untracked(source_));
    if (combine == Combine::prod && needs_derivatives) {
      return compute_into(into, [&] { return in_form_of_input(differentiable_product()); });
    }
    return write_in_shape_of(input_, lookup_, source_, combine, into, include_self_);
  }

  Tensor mean() const {
    const DType dtype = input_.dtype();
    CRENEL_CHECK(dtype != DType::Bool, RuntimeError,
                 "there is no mean of bool. Convert the tensors with float().");
    const DType wide = is_integer(dtype) ? DType::Int64 : widened(dtype);
    const Tensor table = prim::cast(with_a_dim(input_), wide);
    const Tensor one = ones({}, DType::Int64);
    const auto total = [&](const Tensor& start, const Tensor& terms) {
      return write_at(start, lookup_, terms, Combine::sum, {}, include_self_);
    };
    const Tensor sums = total(table, prim::cast(source_, wide));
    const Tensor counts = total(prim::expand(one, table.shape()), one);
    return in_form_of_input(is_integer(dtype) ? floor_divide(sums, counts) : sums / counts);
  }

 private:
  Tensor in_form_of_input(const Tensor& result) const {
    return prim::reshape(prim::cast(result, input_.dtype()), input_.shape());
  }

  /// Dividing a product by one factor gives no derivative at a zero. So this sorts the factors by
  /// target and takes running products within each run, by doubling; a run's last is written.
  Tensor differentiable_product() const {
    const DType wide = widened(input_.dtype());
    const Tensor order = argsort(lookup_.ids[0], dim_, /*descending=*/false);
    Lookup sorted = lookup_;
    const Tensor& ids = sorted.ids[0] = gather(lookup_.ids[0], dim_, order);
    Tensor products = gather(prim::cast(source_, wide), dim_, order);
    const int64_t length = ids.size(dim_);
    for (int64_t reach = 1; reach < length; reach *= 2) {
      const Region earlier{dim_, 0, length - reach};
      const Region later{dim_, reach, length - reach};
      const Tensor same_run = eq(prim::slice(ids, earlier), prim::slice(ids, later));
      const Tensor factors = where(same_run, prim::slice(products, earlier), 1);
      products = prim::concatenate(
          {prim::slice(products, {dim_, 0, reach}), prim::slice(products, later) * factors}, dim_);
    }
    Tensor table = prim::cast(with_a_dim(input_), wide);
    if (!include_self_) table = write_at(table, sorted, ones({}, wide), Combine::assign);
    return write_at(table, sorted, products * read_at(table, sorted), Combine::assign);
  }

  const Tensor& input_;
  int64_t dim_;
  bool include_self_;
  Lookup lookup_;
  Tensor source_;
};

}  // namespace

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source,
               std::optional<std::string_view> reduce, const Into& into) {
  const OpScope op("scatter");
  const Scatter call(input, dim, index, source);
  if (!reduce) return call.combined(Combine::assign, into);
  CRENEL_CHECK(reduce == "add" || reduce == "multiply", RuntimeError,
               "reduce must be 'add' or 'multiply', not '", *reduce, "'.");
  return call.combined(reduce == "add" ? Combine::sum : Combine::prod, into);
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                   const Into& into) {
  const OpScope op("scatter_add");
  return Scatter(input, dim, index, source).combined(Combine::sum, into);
}

Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self, const Into& into) {
  const OpScope op("scatter_reduce");
  const Scatter call(input, dim, index, source, include_self);
  if (reduce == "sum") return call.combined(Combine::sum, into);
  if (reduce == "prod") return call.combined(Combine::prod, into);
  if (reduce == "mean") return compute_into(into, [&] { return call.mean(); });
  CRENEL_CHECK(reduce == "amax" || reduce == "amin", RuntimeError,
               "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', not '", reduce, "'.");
  check_ordered(input.dtype());
  return call.combined(reduce == "amax" ? Combine::max : Combine::min, into);
}

}  // namespace crenel
