#include "crenel/ops/derivatives.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/elementwise.h"

namespace crenel {
namespace {

Tensor apply_rule(const Partial& partial, Partial::Rule rule, const Tensor& t, const Point& at) {
  if (!partial.widens || !is_half(t.dtype())) return rule(t, at);
  const auto wide = [](const Tensor& tensor) {
    return tensor.defined() ? prim::cast(tensor, widened(tensor.dtype())) : tensor;
  };
  return rule(wide(t), {wide(at.x), wide(at.y), wide(at.z), wide(at.result)});
}

class Pointwise final : public prim::Elementwise {
 public:
  Pointwise(PointwiseOp op, const char* name, DType dtype, DType result)
      : Elementwise(op, compute_dtype(dtype), result), name_(name) {}

  const char* name() const override { return name_; }

  Reads reads(Mask needed) const override {
    const auto partials = partials_of(op());
    Reads all;
    for (int64_t i = 0; i < std::ssize(partials); ++i) {
      if ((needed & bit(i)) == 0) continue;
      all.inputs |= partials[i].reads.inputs;
      all.outputs |= partials[i].reads.outputs;
    }
    return all;
  }

  Tensors jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const override {
    const auto partials = partials_of(op());
    const auto operand = [&](int64_t i) { return i < in.size() ? in[i] : Tensor(); };
    const Point at{in[0], operand(1), operand(2), out[0]};
    Tensor total;
    for (int64_t i = 0; i < in.size(); ++i) {
      if (!tangents[i].defined() || partials[i].scale == nullptr) continue;
      Tensor term = apply_rule(partials[i], partials[i].scale, tangents[i], at);
      if (!term.defined()) continue;
      term = prim::cast(term, out[0].dtype());
      total = total.defined() ? prim::add(total, term) : term;
    }
    return {total.defined() ? total : prim::zeros_like(out[0])};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const auto partials = partials_of(op());
    const Point at{saved.input(0), saved.input(1), saved.input(2), saved.output(0)};
    Cotangents terms(saved.input_count());
    for (int64_t i = 0; i < terms.size(); ++i) {
      if (!saved.needs(i) || partials[i].scale == nullptr) continue;
      const Partial& partial = partials[i];
      terms[i].values =
          partial.pull_back != nullptr
              ? apply_rule(partial, partial.pull_back, cotangents[0], at)
              : conjugate(apply_rule(partial, partial.scale, conjugate(cotangents[0]), at));
    }
    return terms;
  }

 private:
  const char* name_;
};

}  // namespace

Tensor apply_pointwise(PointwiseOp op, const char* name, const Tensors& inputs, DType dtype,
                       DType result) {
  return call<Pointwise>(inputs, op, name, dtype, result);
}

}  // namespace crenel
