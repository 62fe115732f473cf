#include "crenel/ops/masks.h"

#include "crenel/ops/factories.h"
#include "crenel/ops/index_arguments.h"
#include "crenel/ops/indexing.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/scan.h"
#include "crenel/ops/slicing.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/regions.h"

namespace crenel {
namespace {

void check_mask(const Tensor& mask) {
  CRENEL_CHECK(mask.dtype() == DType::Bool, RuntimeError, "the mask must be bool, not ",
               mask.dtype(), ". Convert it with bool().");
}

/// The mask, with the shape that it and the input broadcast to.
Tensor whole_mask(const Tensor& input, const Tensor& mask) {
  check_dense("the input", input);
  check_dense("the mask", mask);
  check_mask(mask);
  const Shape shape = broadcast_shapes(input.shape(), mask.shape());
  checked_numel(shape);
  return prim::expand(mask, shape);
}

int64_t count_true(const Array& mask) {
  const Array count = Array::empty({}, DType::Int64, mask.device());
  backend_for(mask.device()).index->count_true(mask, count);
  return item(Tensor(count)).to_int();
}

}  // namespace

Tensor nonzero(const Tensor& input) {
  const OpScope op("nonzero");
  check_dense("the input", input);
  check_not_mapped(input);
  const Array mask = physical_array(*to(input, DType::Bool, MemoryFormat::Contiguous).value());
  Array found = Array::empty({count_true(mask), mask.dim()}, DType::Int64, mask.device());
  backend_for(mask.device()).index->find_true(mask, found);
  return Tensor(std::move(found));
}

Tensors nonzero_per_dim(const Tensor& input) {
  const OpScope op("nonzero");
  return unbind(nonzero(with_a_dim(input)), 1);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value,
                   const Into& into) {
  const OpScope op("masked_fill");
  check_mask(mask);
  return where(mask, as_fill_value(value, input.dtype()), input, into);
}

Tensor masked_select(const Tensor& input, const Tensor& mask) {
  const OpScope op("masked_select");
  const Tensor whole = whole_mask(input, mask);
  const Index key[] = {whole};
  return index(prim::expand(input, whole.shape()), key);
}

Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  const OpScope op("masked_scatter");
  const Tensor whole = whole_mask(input, mask);
  check_dense("the source", source);
  check_same_dtype("the source", source, input);
  if (!is_batched(*whole.value())) {
    const int64_t needed = count_true(physical_array(*whole.value()));
    CRENEL_CHECK(needed <= source.numel(), RuntimeError, "the mask selects ", needed,
                 " elements, but the source has only ", source.numel(), ".");
  }
  // Counting keeps every shape apart from the data. Entry 0 is for those before the first selected.
  const Tensor table = prim::concatenate({zeros({1}, source.dtype()), flattened(source)}, 0);
  const Tensor ranks = prim::reshape(cumsum(flattened(whole), 0), whole.shape());
  const Lookup lookup{whole.shape(), {kIndexed}, {ranks}, {.error = ErrorKind::RuntimeError}};
  return where(whole, read_at(table, lookup), input);
}

}  // namespace crenel
