#include "crenel/ops/indexing.h"

#include <algorithm>

#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/segments.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/views.h"
#include "crenel/ops/write.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

template <class T>
int64_t count_of(std::span<const Index> indices) {
  return std::ranges::count_if(indices,
                               [](const Index& item) { return std::holds_alternative<T>(item); });
}

bool takes_all(const SliceIndex& range) {
  return range.start.value_or(0) == 0 && !range.stop && range.step == 1;
}

}  // namespace

Tensor index(const Tensor& input, std::span<const Index> indices) {
  const OpScope op("indexing");
  const int64_t named = count_of<int64_t>(indices) + count_of<SliceIndex>(indices);
  CRENEL_CHECK(named <= input.dim(), IndexError, named,
               " indices are too many for a tensor of shape ", input.shape(), ".");
  CRENEL_CHECK(count_of<Ellipsis>(indices) <= 1, IndexError,
               "an index can have only one ellipsis.");

  Tensor result = input;
  int64_t dim = 0;
  for (const Index& item : indices) {
    if (const auto* position = std::get_if<int64_t>(&item)) {
      result = select(result, dim, *position);
    } else if (const auto* range = std::get_if<SliceIndex>(&item)) {
      if (!takes_all(*range)) result = slice(result, dim, range->start, range->stop, range->step);
      ++dim;
    } else if (std::holds_alternative<NewAxis>(item)) {
      result = unsqueeze(result, dim++);
    } else {
      dim += input.dim() - named;
    }
  }
  return result.is(input) ? view(input, input.shape()) : result;
}

void assign(const Tensor& tensor, std::span<const Index> indices, const Operand& value) {
  const OpScope op("assignment");
  const Tensor target = index(tensor, indices);
  Tensor source = value.tensor();
  while (source.defined() && source.dim() > target.dim() && source.size(0) == 1)
    source = select(source, 0, 0);
  copy_(target, source.defined() ? source : value);
}

Tensor index_select(const Tensor& input, int64_t dim, const Tensor& ids) {
  const OpScope op("index_select");
  check_dense("the index", ids);
  check_integer("the index", ids.dtype());
  CRENEL_CHECK(ids.dim() <= 1, IndexError, "the index must have at most one dim, but has shape ",
               ids.shape(), ".");
  dim = wrap_dim(dim, input.dim());
  if (input.dim() == 0) return view(index_select(view(input, {1}), 0, ids), {});
  regular_dim(input, dim);
  const Tensor flat = prim::reshape(to(ids, DType::Int64), {ids.numel()});
  return lift_along(input, dim, [&](const Tensor& values, int64_t along) {
    return contiguous(
        along_rows(values, along, [&](const Tensor& rows) { return prim::take_rows(rows, flat); }));
  });
}

}  // namespace crenel
