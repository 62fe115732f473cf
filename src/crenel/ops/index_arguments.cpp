#include "crenel/ops/index_arguments.h"

#include "crenel/ops/factories.h"

namespace crenel {

Tensor as_ids(const Tensor& index) {
  check_dense("the index", index);
  check_integer("the index", index.dtype());
  return prim::cast(index, DType::Int64);
}

Lookup lookup_by_element(const Shape& table, int64_t dim, const Tensor& index) {
  check_dense("the index", index);
  const Tensor ids =
      index.numel() == 0 ? empty(Shape(table.size(), 0), DType::Int64) : with_a_dim(as_ids(index));
  bool fits = ids.dim() == table.size();
  for (int64_t d = 0; fits && d < table.size(); ++d) fits = d == dim || ids.size(d) <= table[d];
  CRENEL_CHECK(fits, RuntimeError, "the index, of shape ", index.shape(),
               ", must have as many dims as the input, of shape ", table,
               ", and be no longer except along dim ", dim, ".");
  return {ids.shape(),
          with_size(all_dims(table.size()), dim, kIndexed),
          {ids},
          {.error = ErrorKind::RuntimeError}};
}

}  // namespace crenel
