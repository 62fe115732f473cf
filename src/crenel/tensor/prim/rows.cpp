#include "crenel/tensor/prim/rows.h"

#include "crenel/tensor/prim/shape.h"

namespace crenel::prim {
namespace {

/// The kernels always take the leading dim.
Array grouped(const Array& array, int64_t rank) {
  return array.dim() == rank ? array : array.expand(with_first(1, array.shape()));
}

/// A lookup or its transpose, which takes the batch dim as its leading dim or as part of it.
struct RowOp : Linear {
  Tensors batch(const Batched& in) const override {
    return in.shape(1).size() == 1 ? reapply({in.expanded(0), in.expanded(1)})
                                   : batch_by_folding(in);
  }
};

struct TakeRows final : RowOp {
  const char* name() const override { return "take_rows"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(joined(in[1].shape(), {in[0].size(-1)}), in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.take_rows(grouped(in[0], 3), grouped(in[1], 2), grouped(out[0], 3));
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return {cotangent, saved.input(1)};
  }

  Tensors batch(const Batched& in) const override {
    if (in.is_batched(0)) return RowOp::batch(in);

    // A shared table is looked up once, with all the samples' ids.
    const Shape ids = in.shape(1);
    const int64_t lead = ids.size() - 1;
    const Tensor all_ids =
        reshape(movedim(in[1], 0, lead), with_size(ids, lead, in.size * ids[lead]));
    const Shape split = joined(ids.slice(0, lead), {in.size, ids[lead], in[0].size(-1)});
    return {movedim(reshape(take_rows(in[0], all_ids), split), lead, 0)};
  }
};

struct AddRows final : RowOp {
  explicit AddRows(int64_t count) : count(count) {}
  const char* name() const override { return "add_rows"; }

  Arrays infer(ArrayInputs in) const override {
    const Shape shape = with_size(in[0].shape(), in[0].dim() - 2, count);
    return {Array::empty(shape, in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.add_rows(grouped(in[0], 3), grouped(in[1], 2), grouped(out[0], 3));
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return take_rows(cotangent, saved.input(1));
  }

  int64_t count;
};

}  // namespace

Tensor take_rows(const Tensor& table, const Tensor& ids) { return call<TakeRows>({table, ids}); }

Tensor add_rows(const Tensor& rows, const Tensor& ids, int64_t count) {
  return call<AddRows>({rows, ids}, count);
}

}  // namespace crenel::prim
