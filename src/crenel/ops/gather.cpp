#include "crenel/ops/gather.h"

#include "crenel/ops/index_arguments.h"
#include "crenel/ops/lift/lift.h"

namespace crenel {

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  const OpScope op("gather");
  check_dense("the input", input);
  const Tensor table = with_a_dim(input);
  const Lookup lookup = lookup_by_element(table.shape(), wrap_dim(dim, input.dim()), index);
  return prim::reshape(read_at(table, lookup), index.shape());
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  const OpScope op("take_along_dim");
  check_dense("the input", input);
  const Tensor ids = as_ids(indices);
  if (!dim) return take_along_dim(flattened(input), flattened(ids), 0);
  CRENEL_CHECK(ids.dim() == input.dim(), RuntimeError, "the input and the indices need equally ",
               "many dims, but have shapes ", input.shape(), " and ", ids.shape(), ".");
  const int64_t along = wrap_dim(*dim, input.dim());
  if (input.dim() == 0) return take(input, ids);
  const Shape grid = broadcast_shapes(with_size(input.shape(), along, 1), ids.shape());
  return read_at(prim::expand(input, with_size(grid, along, input.size(along))),
                 {grid,
                  with_size(all_dims(grid.size()), along, kIndexed),
                  {ids},
                  {.wraps = true, .error = ErrorKind::RuntimeError}});
}

Tensor take(const Tensor& input, const Tensor& index) {
  const OpScope op("take");
  check_dense("the input", input);
  const Tensor flat = flattened(input);
  return lift_trailing(index, 0, [&](const Tensor& ids) {
    return read_at(flat, {ids.shape(), {kIndexed}, {as_ids(ids)}, {.wraps = true}});
  });
}

}  // namespace crenel
