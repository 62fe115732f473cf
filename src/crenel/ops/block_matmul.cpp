#include "crenel/ops/block_matmul.h"

#include <vector>

#include "crenel/ops/derivatives.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/primitive.h"

namespace crenel {
namespace {

/// Walks through the components of one stored operand.
class Blocks {
 public:
  Blocks(const Array& array, const Extent& rows, const Extent& columns, bool is_transposed)
      : array_(array),
        first_(is_transposed ? columns : rows),
        second_(is_transposed ? rows : columns),
        is_transposed_(is_transposed) {}

  /// [G, rows, columns] of the next component.
  Array next() {
    const Array stored = cut(component_++);
    return is_transposed_ ? stored.transpose(1, 2) : stored;
  }

 private:
  Array cut(int64_t i) {
    if (!first_.segments && !second_.segments) return array_.select(1, i);
    if (!second_.segments)
      return array_.slice(1, first_.segments->start(i), first_.segments->length(i));
    const int64_t width = second_.segments->length(i);
    if (!first_.segments) return array_.slice(2, second_.segments->start(i), width);
    const int64_t height = first_.segments->length(i);
    const int64_t step = array_.stride(1);
    const int64_t start = std::exchange(used_, used_ + height * width);
    return {array_.storage(),
            array_.dtype(),
            {array_.size(0), height, width},
            {array_.stride(0), width * step, step},
            array_.offset() + start * step};
  }

  const Array& array_;
  const Extent& first_;
  const Extent& second_;
  bool is_transposed_;
  int64_t component_ = 0;
  int64_t used_ = 0;
};

struct BlockMatmul final : Primitive {
  explicit BlockMatmul(BlockProduct product) : product(std::move(product)) {}
  const char* name() const override { return "matmul"; }

  Reads reads(Mask needed) const override {
    return {.inputs =
                ((needed & bit(0)) != 0 ? bit(1) : 0) | ((needed & bit(1)) != 0 ? bit(0) : 0)};
  }

  /// A block must be contiguous, so ragged columns are written as the rows of the transpose.
  bool writes_transpose() const { return !product.m.segments && product.n.segments; }

  Arrays infer(ArrayInputs in) const override {
    const auto& [count, m, k, n, a_is_transposed, b_is_transposed] = product;
    Shape shape{in[0].size(0), m.segments ? m.segments->total() : m.size,
                n.segments ? n.segments->total() : n.size};
    if (!m.segments && !n.segments) shape.insert(1, count);
    if (m.segments && n.segments) {
      shape.pop_back();
      shape[1] = 0;
      for (int64_t i = 0; i < count; ++i) shape[1] += m.segments->length(i) * n.segments->length(i);
    }
    return {Array::empty(shape, writes_transpose() ? Dims{0, 2, 1} : all_dims(shape.size()),
                         in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    // Bounds the memory of the list, whatever the number of components.
    constexpr size_t kAtOnce = 4096;
    Blocks lefts(in[0], product.m, product.k, product.a_is_transposed);
    Blocks rights(in[1], product.k, product.n, product.b_is_transposed);
    Blocks results(out[0], product.m, product.n, false);
    std::vector<MatrixProduct> list;
    for (int64_t i = 0; i < product.count; ++i) {
      MatrixProduct all{lefts.next(), rights.next(), results.next()};
      if (writes_transpose())
        all = {all.b.transpose(1, 2), all.a.transpose(1, 2), all.out.transpose(1, 2)};
      for (int64_t g = 0; g < all.out.size(0); ++g)
        list.push_back({all.a.select(0, g), all.b.select(0, g), all.out.select(0, g)});
      if (list.size() < kAtOnce && i + 1 < product.count) continue;
      backend.matmul_list(list);
      list.clear();
    }
  }

  Tensors jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const override {
    if (!tangents[1].defined()) return reapply({tangents[0], in[1]});
    const Tensor by_second = reapply({in[0], tangents[1]})[0];
    return {tangents[0].defined() ? prim::add(reapply({tangents[0], in[1]})[0], by_second)
                                  : by_second};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const auto& [count, m, k, n, a_is_transposed, b_is_transposed] = product;
    const Tensor& cotangent = cotangents[0];
    Cotangents terms(2);
    if (saved.needs(0)) {
      const Tensor b = conjugate(saved.input(1));
      terms[0] = a_is_transposed
                     ? block_matmul(b, cotangent, {count, k, n, m, b_is_transposed, true})
                     : block_matmul(cotangent, b, {count, m, n, k, false, !b_is_transposed});
    }
    if (saved.needs(1)) {
      const Tensor a = conjugate(saved.input(0));
      terms[1] = b_is_transposed
                     ? block_matmul(cotangent, a, {count, n, m, k, true, a_is_transposed})
                     : block_matmul(a, cotangent, {count, k, m, n, !a_is_transposed, false});
    }
    return terms;
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  BlockProduct product;
};

}  // namespace

Tensor block_matmul(const Tensor& a, const Tensor& b, const BlockProduct& product) {
  return call<BlockMatmul>({a, b}, product);
}

}  // namespace crenel
