#include "crenel/tensor/recomputation.h"

#include "crenel/core/error.h"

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

void Recomputation::run_without_keeping(FunctionRef<void()> stretch) { run(stretch, false); }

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
    run([&] { run_again(); }, true);
  }
  const bool alike = std::ssize(collected_) >= dropped_ &&
                     collected_[index].shape() == stand_in.array.shape() &&
                     collected_[index].dtype() == stand_in.array.dtype();
  CRENEL_CHECK(alike, RuntimeError,
               "a checkpointed function did something else when it was run again for backward. It "
               "may depend only on its arguments, its parameters and the random generator.");
  auto value = make_ref<Value>(std::exchange(collected_[index], {}));
  value->edge = stand_in.edge;
  return value;
}

}  // namespace crenel
