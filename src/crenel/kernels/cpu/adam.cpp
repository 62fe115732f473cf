#include <cmath>
#include <limits>

#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/adam.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void update_elements(const AdamSlot& slot, const AdamOptions& options, int64_t begin, int64_t end) {
  const hn::ScalableTag<T> d;
  T* parameter = slot.parameter.data<T>();
  const T* gradient = slot.gradient.data<T>();
  T* mean = slot.mean.data<T>();
  T* mean_square = slot.mean_square.data<T>();
  T* max_mean_square = slot.max_mean_square ? slot.max_mean_square.data<T>() : nullptr;

  const auto step = static_cast<double>(slot.step);
  const double root_correction = std::sqrt(1 - std::pow(options.beta2, step));
  const auto step_size = splat(d, options.lr / (1 - std::pow(options.beta1, step)));
  const auto root_scale = splat(d, 1 / root_correction);
  const auto eps = splat(d, options.eps);
  const auto sign = splat(d, options.maximize ? -1 : 1);
  const auto beta1 = splat(d, options.beta1);
  const auto beta2 = splat(d, options.beta2);
  const auto share1 = splat(d, 1 - options.beta1);
  const auto share2 = splat(d, 1 - options.beta2);
  const bool decoupled = options.decoupled_weight_decay;
  const bool penalized = !decoupled && options.weight_decay != 0;
  const auto penalty = splat(d, options.weight_decay);
  const auto shrink = splat(d, decoupled ? 1 - options.lr * options.weight_decay : 1);

  // Without a gradient the moments decay into subnormals and stick there, which makes arithmetic
  // many times slower on some CPUs. So they are flushed to zero, the second only where its root
  // is lost in the rounding of `eps` anyway.
  using Limits = std::numeric_limits<T>;
  const double lost_root = options.eps * Limits::epsilon() * root_correction;
  const auto least_mean = hn::Set(d, Limits::min());
  const auto least_square = splat(d, std::min<double>(Limits::min(), lost_root * lost_root));

  for_each_vector(d, begin, end, [&](auto at) CRENEL_VECTOR_BODY {
    const auto p = at.load(parameter);
    auto g = hn::Mul(at.load(gradient), sign);
    if (penalized) g = hn::MulAdd(p, penalty, g);
    auto m = hn::MulAdd(at.load(mean), beta1, hn::Mul(g, share1));
    auto v = hn::MulAdd(hn::Mul(g, share2), g, hn::Mul(at.load(mean_square), beta2));
    m = hn::IfThenZeroElse(hn::Lt(hn::Abs(m), least_mean), m);
    v = hn::IfThenZeroElse(hn::Lt(v, least_square), v);
    at.store(m, mean);
    at.store(v, mean_square);
    if (max_mean_square != nullptr) {
      v = maximum(v, at.load(max_mean_square));
      at.store(v, max_mean_square);
    }
    const auto direction = hn::Div(m, hn::MulAdd(hn::Sqrt(v), root_scale, eps));
    at.store(hn::NegMulAdd(direction, step_size, hn::Mul(p, shrink)), parameter);
  });
}

void update_range(const AdamSlot& slot, const AdamOptions& options, int64_t begin, int64_t end) {
  with_real_type(slot.parameter.dtype(),
                 [&]<class T>(T) { update_elements<T>(slot, options, begin, end); });
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(update_range);

constexpr Array AdamSlot::*kArrays[] = {&AdamSlot::parameter, &AdamSlot::gradient, &AdamSlot::mean,
                                        &AdamSlot::mean_square, &AdamSlot::max_mean_square};

/// Whether the arrays are of the compute dtype, and fill their blocks in one and the same order.
bool is_flat(const AdamSlot& slot) {
  if (is_half(slot.parameter.dtype())) return false;
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(kArrays, [&](auto a) { return !(slot.*a) || holds(slot.*a); });
  };
  if (all([](const Array& array) { return array.is_contiguous(); })) return true;
  const Dims order = slot.parameter.dim_order();
  return all([&](const Array& array) { return array.is_laid_out(order); });
}

using Slots = SmallVector<const AdamSlot*, 16>;

void update_flat(const Slots& slots, const AdamOptions& options) {
  // Threads meet only at multiples of this from a slot's start, so none splits a vector.
  constexpr int64_t kBlock = 64;
  const auto blocks = [](const AdamSlot* slot) {
    return divide_up(slot->parameter.numel(), kBlock);
  };
  int64_t total = 0;
  for (const AdamSlot* slot : slots) total += blocks(slot);
  parallel_for(total, rows_per_thread(4 * kBlock), [&](int64_t begin, int64_t end) {
    int64_t start = 0;
    for (const AdamSlot* slot : slots) {
      const int64_t first = std::max<int64_t>(begin - start, 0) * kBlock;
      const int64_t last = std::min((end - start) * kBlock, slot->parameter.numel());
      if (first < last) HWY_DYNAMIC_DISPATCH(update_range)(*slot, options, first, last);
      start += blocks(slot);
    }
  });
}

/// One slot at a time, so that the copies are never as large as the model.
void update_through_copies(const AdamSlot& slot, const AdamOptions& options) {
  const DType dtype = compute_dtype(slot.parameter.dtype());
  AdamSlot flat = slot;
  for (const auto array : kArrays) flat.*array = as_contiguous(slot.*array, dtype);
  update_flat({&flat}, options);
  for (const auto array : kArrays) {
    const bool written = array != &AdamSlot::gradient && slot.*array;
    if (written && !(flat.*array).is_same_view(slot.*array)) copy(flat.*array, slot.*array);
  }
}

}  // namespace

void adam_step(std::span<const AdamSlot> slots, const AdamOptions& options) {
  Slots flat;
  for (const AdamSlot& slot : slots) {
    if (is_flat(slot)) {
      flat.push_back(&slot);
    } else {
      update_through_copies(slot, options);
    }
  }
  update_flat(flat, options);
}

}  // namespace crenel::cpu
#endif
