#include "crenel/ops/cdist.h"

#include "crenel/ops/checks.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/join.h"
#include "crenel/ops/lift/components.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/reduction.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/statistics.h"
#include "crenel/ops/views.h"
#include "crenel/tensor/bare.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// How many differences are held at once, or else those of one point of `x1`.
constexpr int64_t kBlockElements = 1 << 18;
constexpr int64_t kRowsWithoutProduct = 25;

Tensor by_differences(const Tensor& x1, const Tensor& x2, double p) {
  // With no coordinates every distance is zero, though an empty vector has no infinity norm.
  return vector_norm(unsqueeze(x1, -2) - unsqueeze(x2, -3), x1.size(-1) == 0 ? 1 : p, {-1});
}

/// Splits the points of `x1`, or anything with a row for each. `x2` has all the leading dims.
Tensors in_blocks(const Tensor& rows, const Tensor& x2) {
  return split(rows, 1 + kBlockElements / std::max<int64_t>(x2.numel(), 1), -2);
}

/// (x1, x2, their distances with no derivative) to the distances. It saves only the points, and
/// its rules work out the differences again, a block at a time.
struct Distances final : Primitive {
  explicit Distances(double p) : p(p) {}
  const char* name() const override { return "cdist"; }
  Reads reads(Mask /*needed*/) const override { return {.inputs = bit(0) | bit(1)}; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[2].shape(), in[2].dtype(), in[2].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.copy(in[2], out[0]);
  }

  Tensors jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const override {
    Tensors blocks = in_blocks(in[0], in[1]);
    const Tensors moves =
        tangents[0].defined() ? in_blocks(tangents[0], in[1]) : Tensors(blocks.size());
    for (int64_t i = 0; i < blocks.size(); ++i) {
      blocks[i] = bare::jvp(*this, {blocks[i], in[1]}, {moves[i], tangents[1]}).tangents[0];
    }
    return {cat(blocks, -2)};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const Tensor x2 = saved.input(1);
    const Tensors weights = in_blocks(cotangents[0], x2);
    Tensors blocks = in_blocks(saved.input(0), x2);
    Tensor total;
    for (int64_t i = 0; i < blocks.size(); ++i) {
      const bare::Linearization block(*this, {blocks[i], x2}, {saved.needs(0), saved.needs(1)});
      const Tensors gradients = block.pull_back({weights[i]}, false);
      blocks[i] = gradients[0];
      total = total.defined() ? total + gradients[1] : gradients[1];
    }
    return {saved.needs(0) ? cat(blocks, -2) : Tensor(), total};
  }

  Tensors batch(const Batched& in) const override {
    return reapply({in.expanded(0), in.expanded(1), in.expanded(2)});
  }

  Tensors operator()(const Tensors& points) const {
    return {by_differences(points[0], points[1], p)};
  }

  double p;
};

Tensor block_by_block(const Tensor& x1, const Tensor& x2, double p) {
  Tensors blocks = in_blocks(detach(x1), x2);
  if (blocks.size() == 1) return by_differences(x1, x2, p);
  for (Tensor& block : blocks) block = by_differences(block, detach(x2), p);
  return call<Distances>({x1, x2, cat(blocks, -2)}, p);
}

/// |a|^2 + |b|^2 - 2 a.b is the product of (-2 a, |a|^2, 1) and (b, 1, |b|^2).
Tensor by_product(const Tensor& x1, const Tensor& x2) {
  const Tensor squares1 = sum(square(x1), {-1}, true);
  const Tensor squares2 = sum(square(x2), {-1}, true);
  const Tensor left = cat({-2 * x1, squares1, ones_like(squares1)}, -1);
  const Tensor right = cat({x2, ones_like(squares2), squares2}, -1);
  return flat_root(relu(matmul(left, transpose(right, -2, -1))));
}

bool uses_product(std::string_view mode, int64_t rows) {
  if (mode == "use_mm_for_euclid_dist_if_necessary") return rows > kRowsWithoutProduct;
  const bool always = mode == "use_mm_for_euclid_dist";
  CRENEL_CHECK(always || mode == "donot_use_mm_for_euclid_dist", ValueError, "compute_mode is '",
               mode,
               "', but must be 'use_mm_for_euclid_dist_if_necessary', 'use_mm_for_euclid_dist' or "
               "'donot_use_mm_for_euclid_dist'.");
  return always;
}

}  // namespace

Tensor cdist(const Tensor& x1, const Tensor& x2, double p, std::string_view compute_mode) {
  const OpScope op("cdist");

  check_floating("x1", x1.dtype());
  check_same_dtype("x2", x2, x1);
  CRENEL_CHECK(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1), RuntimeError,
               "needs points of shapes (..., N, D) and (..., M, D), but the shapes are ",
               x1.shape(), " and ", x2.shape(), ".");
  CRENEL_CHECK(p >= 0, RuntimeError, "p must be at least 0, but is ", p, ".");
  if (x1.is_jagged() || x2.is_jagged()) {
    const Shape lead =
        broadcast_shapes(x1.shape().slice(0, x1.dim() - 2), x2.shape().slice(0, x2.dim() - 2));
    const Shape shape = joined(lead, {x1.size(-2), x2.size(-2)});
    const Tensor& model = x1.is_jagged() ? x1 : x2;
    CRENEL_CHECK(!lead.empty() && model.dim() == shape.size() && model.size(0) == lead[0] &&
                     (!x2.is_jagged() || x2.dim() == shape.size()),
                 RuntimeError,
                 "a jagged tensor's batch dim must be the result's first, but the shapes are ",
                 x1.shape(), " and ", x2.shape(), ".");
    return run_per_component(model, ragged_dims_of(shape), [&](const Component& one) {
      const auto part = [&](const Tensor& x) { return x.dim() == shape.size() ? one.of(x) : x; };
      return Tensors{cdist(part(x1), part(x2), p, compute_mode)};
    })[0];
  }
  const DType dtype = x1.dtype();
  if (uses_product(compute_mode, std::max(x1.size(-2), x2.size(-2))) && p == 2) {
    return to(by_product(to(x1, widened(dtype)), to(x2, widened(dtype))), dtype);
  }
  const Shape lead =
      broadcast_shapes(x1.shape().slice(0, x1.dim() - 2), x2.shape().slice(0, x2.dim() - 2));
  const auto batched = [&](const Tensor& points) {
    return prim::expand(to(points, widened(dtype)),
                        joined(lead, {points.size(-2), points.size(-1)}));
  };
  return to(block_by_block(batched(x1), batched(x2), p), dtype);
}

}  // namespace crenel
