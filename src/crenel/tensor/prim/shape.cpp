#include "crenel/tensor/prim/shape.h"

#include <algorithm>

#include "crenel/tensor/prim/arithmetic.h"

namespace crenel::prim {
namespace {

struct Reshape final : ViewPrimitive {
  explicit Reshape(Shape shape) : shape(std::move(shape)) {}
  const char* name() const override { return "reshape"; }

  Arrays infer(ArrayInputs in) const override {
    std::optional<Array> view = in[0].view(shape);
    return {view ? std::move(*view) : Array::empty(shape, in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    if (out[0].storage() != in[0].storage()) backend.copy(in[0], out[0].reshaped(in[0].shape()));
  }

  Cotangent pull_back(const Tensor& cotangent, const Shape& input_shape) const override {
    return reshape(cotangent, input_shape);
  }

  Tensors batch(const Batched& in) const override {
    return {call<Reshape>({in[0]}, with_first(in.size, shape))};
  }

  Shape shape;
};

struct Permute final : ViewPrimitive {
  explicit Permute(Dims order) : order(std::move(order)) {}
  const char* name() const override { return "permute"; }

  Arrays infer(ArrayInputs in) const override { return {in[0].permute(order)}; }

  Cotangent pull_back(const Tensor& cotangent, const Shape& /*input_shape*/) const override {
    Dims inverse = order;
    for (int64_t d = 0; d < order.size(); ++d) inverse[order[d]] = d;
    return permute(cotangent, inverse);
  }

  Tensors batch(const Batched& in) const override {
    return {call<Permute>({in[0]}, with_first(0, shifted(order)))};
  }

  Dims order;
};

struct Expand final : ViewPrimitive {
  explicit Expand(Shape shape) : shape(std::move(shape)) {}
  const char* name() const override { return "expand"; }
  bool has_put() const override { return false; }

  Arrays infer(ArrayInputs in) const override { return {in[0].expand(shape)}; }

  Cotangent pull_back(const Tensor& cotangent, const Shape& input_shape) const override {
    return sum_to(cotangent, input_shape);
  }

  Tensors batch(const Batched& in) const override {
    return {call<Expand>({align_samples(in[0], shape.size())}, with_first(in.size, shape))};
  }

  Shape shape;
};

}  // namespace

Ref<const ViewPrimitive> reshape_view(Shape shape) { return make_ref<Reshape>(std::move(shape)); }
Ref<const ViewPrimitive> permute_view(Dims order) { return make_ref<Permute>(std::move(order)); }
Ref<const ViewPrimitive> expand_view(Shape shape) { return make_ref<Expand>(std::move(shape)); }

Tensor reshape(const Tensor& input, const Shape& shape) {
  return input.shape() == shape ? input : call<Reshape>({input}, shape);
}

Tensor permute(const Tensor& input, const Dims& order) {
  return std::ranges::is_sorted(order) ? input : call<Permute>({input}, order);
}

Tensor expand(const Tensor& input, const Shape& shape) {
  return input.shape() == shape ? input : call<Expand>({input}, shape);
}

Tensor movedim(const Tensor& input, int64_t source, int64_t destination) {
  return permute(input, moved_order(input.dim(), source, destination));
}

Tensor alias(const Tensor& input) { return call<Reshape>({input}, input.shape()); }

Dims moved_order(int64_t rank, int64_t source, int64_t destination) {
  if (rank == 0) return {};
  Dims order = without_dim(all_dims(rank), source);
  order.insert(destination, source);
  return order;
}

Dims shifted(Dims dims) {
  for (int64_t& dim : dims) ++dim;
  return dims;
}

Tensor align_samples(const Tensor& batched, int64_t sample_rank) {
  Shape shape = batched.shape();
  while (shape.size() <= sample_rank) shape.insert(1, 1);
  return reshape(batched, shape);
}

}  // namespace crenel::prim
