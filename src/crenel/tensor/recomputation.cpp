#include "crenel/tensor/recomputation.h"

#include "crenel/core/error.h"
#include "crenel/tensor/node.h"

namespace crenel {
namespace {

struct Run {
  Recomputation* recomputation = nullptr;
  bool collects = false;
};

thread_local Run current_run;

}  // namespace

void Recomputation::run(FunctionRef<void()> stretch, bool collects) {
  struct Restore {
    ~Restore() { current_run = previous; }
    Run previous;
  };
  const Restore restore{std::exchange(current_run, {this, collects})};
  stretch();
}

void Recomputation::run_without_keeping(FunctionRef<void()> stretch) {
  first_sequence_ = Node().sequence;
  run(stretch, false);
  // A backward pass inside the stretch has run it again, which also counted.
  if (collected_.empty()) first_fingerprint_ = fingerprint_;
}

void Recomputation::observe(const Node& node) {
  Recomputation* self = current_run.recomputation;
  if (self == nullptr) return;
  for (const Edge& input : node.inputs) {
    const uint64_t source =
        !input.node ? 0 : std::min(input.node->sequence, self->first_sequence_) + 1;
    self->fingerprint_ = self->fingerprint_ * 1000003 + source;
  }
}

Recomputation::StandIn Recomputation::intercept(ValueRef value) {
  Recomputation* self = current_run.recomputation;
  // A box or a tangent could not be made again once its level has closed.
  if (self == nullptr || value->level || value->has_tangent()) return {std::move(value), nullptr};
  const Array& array = value->array;
  if (current_run.collects) {
    self->collected_.push_back(array);
    return {std::move(value), nullptr};
  }
  auto stand_in = make_ref<Value>(Array(nullptr, array.dtype(), array.shape(), array.strides()));
  stand_in->edge = value->edge;
  return {std::move(stand_in), Ref<Recomputation>(self), self->dropped_++};
}

ValueRef Recomputation::fetch(const Value& stand_in, int64_t index) {
  if (index >= std::ssize(collected_) || !collected_[index]) {
    collected_.clear();
    fingerprint_ = 0;
    run([&] { run_again(); }, true);
  }
  const bool alike = first_fingerprint_.value_or(fingerprint_) == fingerprint_ &&
                     std::ssize(collected_) >= dropped_ &&
                     collected_[index].shape() == stand_in.array.shape() &&
                     collected_[index].dtype() == stand_in.array.dtype();
  CRENEL_CHECK(
      alike, RuntimeError,
      "a checkpointed function did something else when it was run again for backward. It "
      "must use the same tensors both times, with the same requires_grad, and branch alike.");
  auto value = make_ref<Value>(std::exchange(collected_[index], {}));
  value->edge = stand_in.edge;
  return value;
}

}  // namespace crenel
