#include "crenel/ops/loss.h"

#include "crenel/ops/class_arguments.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/jagged_loss.h"
#include "crenel/ops/loss_reduction.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/softmax.h"
#include "crenel/tensor/fused.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// Minus each row's entry at its target, and 0 where that is ignored.
Tensor negative_picks(const Tensor& rows, const Tensor& targets, int64_t ignore) {
  const int64_t count = rows.size(0);
  const Tensor counted = ne(targets, ignore);
  const Tensor picks = prim::take_rows(prim::reshape(rows, joined(rows.shape(), {1})),
                                       prim::reshape(where(counted, targets, 0), {count, 1}));
  return where(counted, -prim::reshape(picks, {count}), 0);
}

/// Selecting only the losses would let a NaN in an ignored row reach the derivatives.
Tensor clear_ignored(const Tensor& rows, const Tensor& targets, int64_t ignore) {
  return where(prim::reshape(ne(targets, ignore), {targets.size(0), 1}), rows, 0);
}

/// (logits [R, C], targets [R]) to (losses, statistics).
struct CrossEntropy final : Fused {
  explicit CrossEntropy(int64_t ignore) : ignore(ignore) {}
  const char* name() const override { return "cross_entropy"; }
  Mask differentiable() const override { return bit(0); }
  Reads reads(Mask /*needed*/) const override { return {.inputs = kAll, .outputs = bit(1)}; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[1].shape(), in[0].dtype(), in[0].device()),
            Array::empty({in[0].size(0), 2}, compute_dtype(in[0].dtype()), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.cross_entropy(in[0], in[1], ignore, out[0], out[1]);
  }

  Tensors composite(const Tensors& in) const override {
    return {negative_picks(log_softmax(clear_ignored(in[0], in[1], ignore), 1), in[1], ignore)};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override;
  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  int64_t ignore;
};

/// (cotangent, logits, targets, statistics) to the logits' gradient.
struct CrossEntropyBackward final : Fused {
  explicit CrossEntropyBackward(int64_t ignore) : ignore(ignore) {}
  const char* name() const override { return "cross_entropy_backward"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[1].shape(), in[1].dtype(), in[1].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.cross_entropy_backward(in[0], in[1], in[2], ignore, in[3], out[0]);
  }

  Tensors composite(const Tensors& in) const override {
    return {composite_gradients(CrossEntropy(ignore), {in[1], in[2]}, bit(0), {in[0]})[0]};
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  int64_t ignore;
};

Cotangents CrossEntropy::vjp(const Saved& saved, Tensors& cotangents) const {
  return {call<CrossEntropyBackward>(
      {cotangents[0], saved.input(0), saved.input(1), saved.output(1)}, ignore)};
}

/// Scores with the class dim last and all others folded into one.
struct ClassScores {
  ClassScores(const Tensor& input, const Tensor& class_weight) {
    check_floating("the input", input.dtype());
    CRENEL_CHECK(input.dim() > 0, ValueError,
                 "the input must have shape (C,) or (N, C, ...), but is 0-dim.");
    class_dim = input.dim() == 1 ? 0 : 1;
    positions = without_dim(input.shape(), class_dim);
    rows = as_rows(input);
    if (class_weight.defined()) check_class_weight(class_weight, input, classes());
  }

  int64_t classes() const { return rows.size(1); }

  Tensor as_rows(const Tensor& scores) const {
    return prim::reshape(prim::movedim(scores, class_dim, scores.dim() - 1),
                         {numel(positions), scores.size(class_dim)});
  }

  Tensor flat_targets(const Tensor& target) const {
    const bool is_one_in_a_list = positions.empty() && target.shape() == Shape{1};
    if (target.shape() != positions && !is_one_in_a_list) {
      const bool batch_differs =
          positions.empty() || target.dim() == 0 || target.size(0) != positions[0];
      fail(batch_differs ? ErrorKind::ValueError : ErrorKind::RuntimeError,
           "for this input the class indices "
           "must have shape ",
           positions, ", not ", target.shape(), ".");
    }
    check_integer("a target of class indices", target.dtype());
    return prim::reshape(to(target, DType::Int64), {numel(positions)});
  }

  int64_t class_dim;
  Shape positions;
  Tensor rows;
};

/// Weighs each loss by its class, adds `unweighted` if there is one, and reduces.
Tensor reduce_by_class(Tensor losses, const Tensor& unweighted, const Tensor& targets,
                       const Shape& positions, const ClassLossOptions& options) {
  Tensor weights = ne(targets, options.ignore_index);
  if (options.weight.defined()) {
    const Tensor table = prim::expand(options.weight, {targets.size(0), options.weight.size(0)});
    weights = -negative_picks(table, targets, options.ignore_index);
    losses = losses * weights;
  }
  if (unweighted.defined()) losses = losses + unweighted;
  return reduce_losses(prim::reshape(losses, positions), options.reduction,
                       [&] { return sum(weights, {}, false, widened(losses.dtype())); });
}

/// Minus the sum over each row of log-probabilities times `shares` and the class weights.
Tensor expected_losses(const Tensor& logits, const Operand& shares, const Tensor& class_weight) {
  const Tensor terms = log_softmax(logits, 1) * shares;
  return -sum(class_weight.defined() ? terms * class_weight : terms, {1});
}

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const ClassLossOptions& options,
                     double label_smoothing) {
  const OpScope op("cross_entropy");
  CRENEL_CHECK(label_smoothing >= 0 && label_smoothing <= 1, RuntimeError,
               "label_smoothing must be from 0 to 1, not ", label_smoothing, ".");
  if (has_packed_positions(input)) {
    return lift_class_loss(input, target, [&](const Tensor& logits, const Tensor& targets) {
      return cross_entropy(logits, targets, options, label_smoothing);
    });
  }
  if (input.is_jagged())
    return class_loss_by_matching(Scores::logits, input, target, options, label_smoothing);
  const ClassScores scores(input, options.weight);
  const double uniform_share =
      label_smoothing / static_cast<double>(std::max<int64_t>(scores.classes(), 1));

  if (holds_probabilities(target, input, options)) {
    Tensor shares = scores.as_rows(target);
    if (label_smoothing > 0) shares = shares * (1 - label_smoothing) + uniform_share;
    const Tensor losses =
        prim::reshape(expected_losses(scores.rows, shares, options.weight), scores.positions);
    return reduce_losses(losses, options.reduction, [&] { return losses.numel(); });
  }

  const Tensor targets = scores.flat_targets(target);
  const Tensor losses = call<CrossEntropy>({scores.rows, targets}, options.ignore_index);
  if (label_smoothing == 0) return reduce_by_class(losses, {}, targets, scores.positions, options);
  const Tensor logits = clear_ignored(scores.rows, targets, options.ignore_index);
  const Tensor smooth = where(ne(targets, options.ignore_index),
                              expected_losses(logits, uniform_share, options.weight), 0);
  return reduce_by_class(losses * (1 - label_smoothing), smooth, targets, scores.positions,
                         options);
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  const OpScope op("nll_loss");
  if (has_packed_positions(input)) {
    return lift_class_loss(input, target, [&](const Tensor& logs, const Tensor& targets) {
      return nll_loss(logs, targets, options);
    });
  }
  if (input.is_jagged())
    return class_loss_by_matching(Scores::log_probabilities, input, target, options);
  const ClassScores scores(input, options.weight);
  const Tensor targets = scores.flat_targets(target);
  return reduce_by_class(negative_picks(scores.rows, targets, options.ignore_index), {}, targets,
                         scores.positions, options);
}

}  // namespace crenel
