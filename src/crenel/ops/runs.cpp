#include "crenel/ops/runs.h"

#include "crenel/ops/segments.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// Its inputs are the rows, and the three lists of a `RunList`. A filler only adds a constant.
struct CopyRuns final : Linear {
  CopyRuns(int64_t groups, int64_t rows, const Scalar& filler)
      : groups(groups), rows(rows), filler(filler) {}
  const char* name() const override { return "copy_runs"; }

  Arrays infer(ArrayInputs in) const override {
    const Shape shape{groups, in[0].size(1), rows, in[0].size(3)};
    return {Array::empty(shape, in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    const Array element = Array::empty({}, in[0].dtype(), in[0].device());
    backend.fill(filler, element);
    backend.index->copy_runs(in[0], {in[1], in[2], in[3]}, element, out[0]);
  }

  Tensors jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const override {
    return {call<CopyRuns>({tangents[0], in[1], in[2], in[3]}, groups, rows, 0)};
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return call<CopyRuns>({cotangent, saved.input(2), saved.input(1), saved.input(3)},
                          saved.shape(0)[0], saved.shape(0)[2], 0);
  }

  // All samples share the runs, so the batch dim joins A.
  Tensors batch(const Batched& in) const override {
    const Shape sample = in.shape(0);
    const Tensor folded =
        prim::reshape(prim::movedim(in[0], 0, 1), with_size(sample, 1, in.size * sample[1]));
    const Tensor moved = reapply({folded, in[1], in[2], in[3]})[0];
    return {
        prim::movedim(prim::reshape(moved, {groups, in.size, sample[1], rows, sample[3]}), 1, 0)};
  }

  int64_t groups;
  int64_t rows;
  Scalar filler;
};

struct LocateRows final : Constant {
  explicit LocateRows(IdRule rule) : rule(rule) {}
  const char* name() const override { return "locate_rows"; }

  Arrays infer(ArrayInputs in) const override {
    return {
        Array::empty(broadcast_shapes(in[1].shape(), in[2].shape()), DType::Int64, in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.index->locate_rows(in[0], in[1], in[2], rule, out[0]);
  }

  Tensors batch(const Batched& in) const override {
    const int64_t rank = std::max(in.shape(1).size(), in.shape(2).size());
    const auto aligned = [&](int64_t i) {
      return in.is_batched(i) ? prim::align_samples(in[i], rank) : in[i];
    };
    return reapply({in[0], aligned(1), aligned(2)});
  }

  IdRule rule;
};

}  // namespace

Tensor copy_runs(const Tensor& input, const RunList& runs, int64_t groups, int64_t rows,
                 const Scalar& filler) {
  const Device device = input.device();
  return call<CopyRuns>({input, from_integers(runs.from, device), from_integers(runs.to, device),
                         from_integers(runs.lengths, device)},
                        groups, rows, filler);
}

Tensor move_segments(const Tensor& input, int64_t dim, const Segments& from, const Segments& to) {
  return along_columns(input, dim, [&](const Tensor& columns) {
    const Tensor moved = copy_runs(prim::reshape(columns, with_first(1, columns.shape())),
                                   {starts_of(from), starts_of(to), from.lengths()}, 1, to.rows());
    return prim::reshape(moved, moved.shape().slice(1));
  });
}

Tensor locate_rows(const Segments& segments, const Tensor& ids, const Tensor& positions,
                   IdRule rule) {
  std::vector<int64_t> spans = starts_of(segments);
  for (int64_t i = 0; i < segments.count(); ++i) spans.push_back(segments.length(i));
  const Tensor table(
      array_from_host(spans.data(), {2, segments.count()}, DType::Int64, ids.device()));
  return call<LocateRows>({table, ids, positions}, rule);
}

std::vector<int64_t> starts_of(const Segments& segments) {
  std::vector<int64_t> starts(segments.count());
  for (int64_t i = 0; i < segments.count(); ++i) starts[i] = segments.start(i);
  return starts;
}

}  // namespace crenel
