#include "crenel/ops/gather.h"

#include "crenel/ops/factories.h"
#include "crenel/ops/index_arguments.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/lift/lookups.h"
#include "crenel/ops/views.h"

namespace crenel {

Tensor gather(const Tensor& input, int64_t dim, const Tensor& index) {
  const OpScope op("gather");
  const Tensor table = with_a_dim(input);
  const Lookup lookup = lookup_by_element(table.shape(), wrap_dim(dim, input.dim()), index);
  const Tensor result = lift_read(table, lookup);
  return index.is_jagged() ? result : prim::reshape(result, index.shape());
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<int64_t> dim) {
  const OpScope op("take_along_dim");
  const Tensor ids = as_ids(indices);
  if (!dim) return take_along_dim(flatten(input), flatten(ids), 0);
  CRENEL_CHECK(ids.dim() == input.dim(), RuntimeError, "the input and the indices need equally ",
               "many dims, but have shapes ", input.shape(), " and ", ids.shape(), ".");
  const int64_t along = wrap_dim(*dim, input.dim());
  if (input.dim() == 0) return take(input, ids);
  const Shape grid = broadcast_shapes(with_size(input.shape(), along, 1), ids.shape());
  if (input.is_jagged() && ids.is_jagged() && input.size(along) != kRagged) {
    check_same_lengths(ragged_of(input), ragged_of(ids));
  }
  // Along a dim where the input broadcasts, every position reads entry 0.
  Lookup lookup{grid, all_dims(grid.size()), {}, {.wraps = true, .error = ErrorKind::RuntimeError}};
  for (int64_t d = 0; d < grid.size(); ++d) {
    if (d != along && input.size(d) == grid[d]) continue;
    lookup.follows[d] = kIndexed;
    lookup.ids.push_back(d == along ? ids : zeros({}, DType::Int64));
  }
  return lift_read(input, lookup);
}

Tensor take(const Tensor& input, const Tensor& index) {
  const OpScope op("take");
  const Tensor flat = flatten(input);
  return lift_trailing(index, 0, [&](const Tensor& ids) {
    return read_at(flat, {ids.shape(), {kIndexed}, {as_ids(ids)}, {.wraps = true}});
  });
}

}  // namespace crenel
