#include "crenel/optim/adam.h"

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "crenel/ops/conversion.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/write.h"
#include "crenel/optim/checks.h"
#include "crenel/tensor/host.h"

namespace crenel::optim {
namespace {

/// The tensor's memory, with a last dim of 2 for the parts of complex numbers.
Array real_memory(const Tensor& tensor) {
  Array array = shared_array(detach(tensor));
  if (!is_complex(array.dtype())) return array;
  Strides strides = array.strides();
  for (int64_t& stride : strides) stride *= 2;
  return {array.storage(), real_dtype(array.dtype()), joined(array.shape(), {2}),
          joined(strides, {1}), array.offset() * 2};
}

Array writable_memory(const Tensor& tensor, const char* name, int64_t index) {
  Array array = real_memory(tensor);
  CRENEL_CHECK(array.storage()->writable(), RuntimeError, "cannot update ", name, " ", index,
               ", because its memory is read-only. Call clone() on it first.");
  CRENEL_CHECK(!array.may_overlap_itself(), RuntimeError, "cannot update ", name, " ", index,
               ", because several of its elements share memory (shape ", array.shape(),
               ", strides ", array.strides(), "). Call clone() on it first.");
  return array;
}

int64_t steps_taken(const Tensor& step, int64_t index) {
  CRENEL_CHECK(step.defined() && step.dim() == 0, ValueError, "the step of parameter ", index,
               " must be a 0-dim tensor");
  const int64_t count = item(step).to_int();
  CRENEL_CHECK(count >= 0, ValueError, "the step of parameter ", index, " is negative: ", count);
  return count;
}

std::array<const Array*, 4> written_arrays(const AdamSlot& slot) {
  return {&slot.parameter, &slot.mean, &slot.mean_square, &slot.max_mean_square};
}

/// False only if no two arrays of the slots share an address.
bool may_share_memory(std::span<const AdamSlot> slots) {
  std::vector<const Array*> arrays;
  arrays.reserve(5 * slots.size());
  for (const AdamSlot& slot : slots) {
    if (slot.parameter.numel() == 0) continue;
    arrays.push_back(&slot.gradient);
    for (const Array* array : written_arrays(slot)) {
      if (*array) arrays.push_back(array);
    }
  }
  std::ranges::sort(arrays, std::less<>(), [](const Array* array) { return array->data(); });
  const auto overlap = [](const Array* a, const Array* b) { return a->may_overlap(*b); };
  return std::ranges::adjacent_find(arrays, overlap) != arrays.end();
}

void run(std::span<const AdamSlot> slots, const AdamOptions& options) {
  backend_for(slots.front().parameter.device()).adam_step(slots, options);
  for (const AdamSlot& slot : slots) {
    for (const Array* array : written_arrays(slot)) {
      if (*array) array->storage()->bump_version();
    }
  }
}

/// The kernel takes its slots in any order, on any thread. Slots that share memory, such as tied
/// parameters, must take turns instead.
void run_in_turn(std::span<AdamSlot> slots, const AdamOptions& options) {
  for (AdamSlot& slot : slots) {
    if (!may_share_memory({&slot, 1})) continue;
    slot.gradient = shared_array(clone(Tensor(slot.gradient)));
    CRENEL_CHECK(!may_share_memory({&slot, 1}), RuntimeError, "parameter ", &slot - slots.data(),
                 " and its running averages must each have memory of their own");
  }
  for (const AdamSlot& slot : slots) run({&slot, 1}, options);
}

}  // namespace

void validate(const AdamOptions& options) {
  const OpScope scope(options.decoupled_weight_decay ? "AdamW" : "Adam");
  check_not_negative("lr", options.lr);
  check_not_negative("eps", options.eps);
  check_not_negative("weight_decay", options.weight_decay);
  CRENEL_CHECK(options.beta1 >= 0 && options.beta1 < 1 && options.beta2 >= 0 && options.beta2 < 1,
               ValueError, "betas must be at least 0 and below 1, but got (", options.beta1, ", ",
               options.beta2, ")");
}

void adam_step(const Tensors& parameters, const Tensors& gradients, const AdamState& state,
               const AdamOptions& options) {
  const OpScope scope(options.decoupled_weight_decay ? "AdamW" : "Adam");
  const bool amsgrad = !state.max_exp_avg_sq.empty();
  check_like_parameters("gradient", gradients, parameters);
  check_like_parameters("exp_avg", state.exp_avg, parameters);
  check_like_parameters("exp_avg_sq", state.exp_avg_sq, parameters);
  if (amsgrad) check_like_parameters("max_exp_avg_sq", state.max_exp_avg_sq, parameters);
  CRENEL_CHECK(state.step.size() == parameters.size(), ValueError, "needs one step for each of ",
               parameters.size(), " parameters, but got ", state.step.size());
  if (parameters.empty()) return;

  std::vector<AdamSlot> slots;
  slots.reserve(parameters.size());
  for (int64_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    CRENEL_CHECK(is_inexact(parameter.dtype()), RuntimeError, "parameter ", i,
                 " must be floating or complex, but is ", parameter.dtype());
    CRENEL_CHECK(!parameter.is_jagged(), NotImplementedError, "parameter ", i, " is jagged. ",
                 "Optimize its values, and view them with nested_tensor_from_jagged.");
    CRENEL_CHECK(parameter.device() == parameters[0].device(), RuntimeError, "parameters 0 and ", i,
                 " are on different devices. Give each device a group of its own.");
    slots.push_back(
        {writable_memory(parameter, "parameter", i), real_memory(gradients[i]),
         writable_memory(state.exp_avg[i], "exp_avg", i),
         writable_memory(state.exp_avg_sq[i], "exp_avg_sq", i),
         amsgrad ? writable_memory(state.max_exp_avg_sq[i], "max_exp_avg_sq", i) : Array(),
         steps_taken(state.step[i], i) + 1});
  }

  if (may_share_memory(slots)) {
    run_in_turn(slots, options);
  } else {
    run(slots, options);
  }
  for (int64_t i = 0; i < parameters.size(); ++i) fill_(state.step[i], slots[i].step);
}

AdamW::AdamW(Tensors parameters, double lr, double weight_decay)
    : parameters_(std::move(parameters)),
      options_{.lr = lr, .weight_decay = weight_decay, .decoupled_weight_decay = true} {
  validate(options_);
  for (const Tensor& parameter : parameters_) {
    state_.step.push_back(zeros({}, DType::Int64));
    state_.exp_avg.push_back(zeros_like(parameter));
    state_.exp_avg_sq.push_back(zeros_like(parameter));
  }
}

void AdamW::zero_grad() const {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

void AdamW::step() {
  Tensors parameters;
  Tensors gradients;
  AdamState state;
  for (int64_t i = 0; i < parameters_.size(); ++i) {
    Tensor gradient = parameters_[i].grad();
    if (!gradient.defined()) continue;
    parameters.push_back(parameters_[i]);
    gradients.push_back(std::move(gradient));
    state.step.push_back(state_.step[i]);
    state.exp_avg.push_back(state_.exp_avg[i]);
    state.exp_avg_sq.push_back(state_.exp_avg_sq[i]);
  }
  adam_step(parameters, gradients, state, options_);
}

}  // namespace crenel::optim
