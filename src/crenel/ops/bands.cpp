#include "crenel/ops/bands.h"

#include "crenel/kernels/window_kernels.h"
#include "crenel/ops/lookup.h"
#include "crenel/ops/window_arguments.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"
#include "crenel/tensor/primitive.h"

namespace crenel {
namespace {

/// ([A, N, B], bounds, optional weights) to [A, size, B]. The last two are constants.
struct SumBands final : Linear {
  SumBands(bool is_transposed, int64_t size) : is_transposed(is_transposed), size(size) {}
  const char* name() const override { return "sum_windows"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(with_size(in[0].shape(), 1, size), in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    const WindowKernels& kernels = *backend.windows;
    (is_transposed ? kernels.sum_bands_transposed : kernels.sum_bands)(in[0], {in[1]}, in[2],
                                                                       out[0]);
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return call<SumBands>({cotangent, saved.input(1), saved.input(2)}, !is_transposed,
                          saved.shape(0)[1]);
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in, ~bit(0)); }

  bool is_transposed;
  int64_t size;
};

/// ([A, D, H, W], and the bounds along each of the three) to the maxima and their positions.
struct MaxOfBands final : Primitive {
  explicit MaxOfBands(Shape steps) : steps(std::move(steps)) {}
  const char* name() const override { return "max_pool"; }
  Reads reads(Mask /*needed*/) const override { return {.outputs = bit(1)}; }

  Arrays infer(ArrayInputs in) const override {
    const Shape shape{in[0].size(0), in[1].size(0), in[2].size(0), in[3].size(0)};
    return {Array::empty(shape, in[0].dtype(), in[0].device()),
            Array::empty(shape, DType::Int64, in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.windows->max_of_bands(
        in[0], {Bands{in[1], steps[0]}, Bands{in[2], steps[1]}, Bands{in[3], steps[2]}}, out[0],
        out[1]);
  }

  Tensors jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const override {
    return {read_at(prim::reshape(tangents[0], flattened(in[0].shape())), lookup_of(out[1])),
            Tensor()};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const Shape& shape = saved.shape(0);
    return {prim::reshape(spread_at(flattened(shape), lookup_of(saved.output(1)), cotangents[0]),
                          shape)};
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in, ~bit(0)); }

  static Shape flattened(const Shape& shape) { return {shape[0], numel(shape.slice(1))}; }
  static Lookup lookup_of(const Tensor& positions) {
    return {positions.shape(), {0, kIndexed}, {positions}};
  }

  Shape steps;
};

Tensor bounds_of(const Filter& filter, Device device) {
  return Tensor(array_from_host(filter.bounds.data(), {filter.outputs(), 2}, DType::Int64, device));
}

Tensor weights_of(const Filter& filter, const Tensor& input) {
  if (filter.weights.empty()) return {};
  const Shape shape{filter.outputs(), std::ssize(filter.weights) / filter.outputs()};
  const Array weights =
      array_from_host(filter.weights.data(), shape, DType::Float64, input.device());
  return prim::cast(Tensor(weights), input.dtype());
}

bool changes_nothing(const Filter& filter, int64_t inputs) {
  if (filter.outputs() != inputs || !filter.weights.empty()) return false;
  for (int64_t i = 0; i < inputs; ++i) {
    if (filter.bounds[2 * i] != i || filter.count(i) != 1) return false;
  }
  return true;
}

Tensor sum_along(const Tensor& input, int64_t dim, const Filter& filter) {
  const Shape shape = input.shape();
  if (changes_nothing(filter, shape[dim])) return input;
  const Shape result = with_size(shape, dim, filter.outputs());
  checked_numel(result);
  const Tensor lines =
      prim::reshape(input, {numel(shape.slice(0, dim)), shape[dim], numel(shape.slice(dim + 1))});
  return prim::reshape(
      call<SumBands>({lines, bounds_of(filter, input.device()), weights_of(filter, input)}, false,
                     filter.outputs()),
      result);
}

}  // namespace

Tensor sum_windows(const Tensor& input, const Filters& filters) {
  // Only the last dim's pass cannot use vectors, so it comes when the tensor is smallest.
  const int64_t lead = input.dim() - std::ssize(filters);
  const auto grows = [&](int64_t dim) { return filters[dim - lead].outputs() > input.size(dim); };
  Tensor result = input;
  for (int64_t dim = lead; dim < input.dim(); ++dim) {
    if (!grows(dim)) result = sum_along(result, dim, filters[dim - lead]);
  }
  for (int64_t dim = input.dim() - 1; dim >= lead; --dim) {
    if (grows(dim)) result = sum_along(result, dim, filters[dim - lead]);
  }
  return result;
}

std::pair<Tensor, Tensor> max_of_windows(const Tensor& input, const Filters& filters) {
  const Shape lead = input.shape().slice(0, input.dim() - std::ssize(filters));
  const Shape volume = as_three_dims(input.shape().slice(lead.size()));
  Tensors inputs{prim::reshape(input, with_first(numel(lead), volume))};
  Filter only_one(1);
  only_one.add_band(0, 1);
  inputs.resize(4 - std::ssize(filters), bounds_of(only_one, input.device()));
  Shape steps;
  Shape shape = lead;
  for (const Filter& filter : filters) {
    inputs.push_back(bounds_of(filter, input.device()));
    steps.push_back(filter.step);
    shape.push_back(filter.outputs());
  }
  const Tensors results = apply(make_ref<MaxOfBands>(as_three_dims(steps)), inputs);
  return {prim::reshape(results[0], shape), prim::reshape(results[1], shape)};
}

}  // namespace crenel
