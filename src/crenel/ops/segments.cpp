#include "crenel/ops/segments.h"

#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// All samples share the offsets, so the batch dim is one more feature dim.
template <class P>
Tensors batch_as_features(const P& primitive, const Batched& in) {
  return {along_rows(in[0], 1, [&](const Tensor& rows) {
    return call<P>({rows, in[1]}, primitive);
  })};
}

struct SegmentSum final : Linear {
  const char* name() const override { return "segment_sum"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty({in[1].size(0) - 1, in[0].size(1)}, in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.segment_sum(in[0], in[1], out[0]);
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override;
  Tensors batch(const Batched& in) const override { return batch_as_features(*this, in); }
};

struct SegmentRepeat final : Linear {
  explicit SegmentRepeat(int64_t rows) : rows(rows) {}
  const char* name() const override { return "segment_repeat"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty({rows, in[0].size(1)}, in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.segment_repeat(in[0], in[1], out[0]);
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return call<SegmentSum>({cotangent, saved.input(1)});
  }

  Tensors batch(const Batched& in) const override { return batch_as_features(*this, in); }

  int64_t rows;
};

Cotangent SegmentSum::transpose(const Tensor& cotangent, const Saved& saved) const {
  return call<SegmentRepeat>({cotangent, saved.input(1)}, saved.shape(0)[0]);
}

}  // namespace

Tensor along_rows(const Tensor& input, int64_t dim, FunctionRef<Tensor(const Tensor&)> map) {
  const Shape features = without_dim(input.shape(), dim);
  const Tensor rows =
      map(prim::reshape(prim::movedim(input, dim, 0), {input.size(dim), numel(features)}));
  return prim::movedim(prim::reshape(rows, with_first(rows.size(0), features)), 0, dim);
}

Tensor segment_sum(const Tensor& input, int64_t dim, const Segments& segments) {
  return along_rows(input, dim, [&](const Tensor& rows) {
    return call<SegmentSum>({rows, Tensor(segments.offsets())});
  });
}

Tensor segment_repeat(const Tensor& input, int64_t dim, const Segments& segments) {
  return along_rows(input, dim, [&](const Tensor& rows) {
    return call<SegmentRepeat>({rows, Tensor(segments.offsets())}, segments.rows());
  });
}

}  // namespace crenel
