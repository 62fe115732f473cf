#include "row_test_support.h"

namespace crenel::test {
namespace {

Array positive_sample(const Shape& shape, DType dtype, unsigned seed) {
  Values values = values_of(sample(shape, dtype, seed));
  for (double& value : values) value = 0.1 + std::abs(value);
  return from_values(values, shape, dtype);
}

AdamSlot sample_slot(const Shape& shape, DType dtype, int64_t step, bool amsgrad) {
  return {sample(shape, dtype, 1),
          sample(shape, dtype, 20),
          sample(shape, dtype, 300),
          positive_sample(shape, dtype, 4000),
          amsgrad ? positive_sample(shape, dtype, 50000) : Array(),
          step};
}

struct State {
  Values parameter;
  Values mean;
  Values mean_square;
  Values max_mean_square;
};

State step_by_loop(const AdamSlot& slot, const AdamOptions& options) {
  State next{values_of(slot.parameter), values_of(slot.mean), values_of(slot.mean_square),
             slot.max_mean_square ? values_of(slot.max_mean_square) : Values()};
  const Values gradient = values_of(slot.gradient);
  for (size_t i = 0; i < gradient.size(); ++i) {
    double& p = next.parameter[i];
    double g = options.maximize ? -gradient[i] : gradient[i];
    if (options.decoupled_weight_decay) {
      p -= options.lr * options.weight_decay * p;
    } else {
      g += options.weight_decay * p;
    }
    const double m = next.mean[i] = options.beta1 * next.mean[i] + (1 - options.beta1) * g;
    double v = options.beta2 * next.mean_square[i] + (1 - options.beta2) * g * g;
    next.mean_square[i] = v;
    if (slot.max_mean_square) v = next.max_mean_square[i] = std::max(v, next.max_mean_square[i]);
    p -= options.lr * m / (1 - std::pow(options.beta1, slot.step)) /
         (std::sqrt(v / (1 - std::pow(options.beta2, slot.step))) + options.eps);
  }
  return next;
}

void check_step(const std::vector<AdamSlot>& slots, const AdamOptions& options) {
  std::vector<State> expected;
  for (const AdamSlot& slot : slots) expected.push_back(step_by_loop(slot, options));
  cpu::adam_step(slots, options);
  for (size_t s = 0; s < slots.size(); ++s) {
    expect_values(slots[s].parameter, expected[s].parameter);
    expect_values(slots[s].mean, expected[s].mean);
    expect_values(slots[s].mean_square, expected[s].mean_square);
    if (slots[s].max_mean_square) {
      expect_values(slots[s].max_mean_square, expected[s].max_mean_square);
    }
  }
}

constexpr AdamOptions kLargeStep{.lr = 0.3, .beta1 = 0.8, .beta2 = 0.95, .eps = 0.01};

TEST(Adam, MatchesALoopWithEveryOption) {
  for (int flags = 0; flags < 16; ++flags) {
    AdamOptions options = kLargeStep;
    options.weight_decay = (flags & 1) != 0 ? 0.2 : 0;
    options.decoupled_weight_decay = (flags & 2) != 0;
    options.maximize = (flags & 4) != 0;
    on_every_instruction_set([&] {
      std::vector<AdamSlot> slots;
      for (const DType dtype : kFloatingDTypes) {
        for (const int64_t size : {0, 1, 7, 16, 65}) {
          slots.push_back(sample_slot({size}, dtype, 1 + size * size, (flags & 8) != 0));
        }
      }
      check_step(slots, options);
    });
  }
}

std::vector<AdamSlot> uneven_slots() {
  return {
      sample_slot({}, DType::Float32, 1, false), sample_slot({41, 999}, DType::Float32, 2, true),
      sample_slot({3}, DType::Float64, 3, false), sample_slot({9001}, DType::Float64, 4, false)};
}

TEST(Adam, UpdatesEachElementOnceWhenThreadsSplitASlot) { check_step(uneven_slots(), kLargeStep); }

TEST(Adam, TakesAnyStrides) {
  std::vector<AdamSlot> slots;
  for (int s = 0; s < 3; ++s) slots.push_back(sample_slot({5, 9}, DType::Float32, 2, true));
  for (const auto array : {&AdamSlot::parameter, &AdamSlot::gradient, &AdamSlot::mean,
                           &AdamSlot::mean_square, &AdamSlot::max_mean_square}) {
    slots[0].*array = column_major(slots[0].*array);
    slots[1].*array = with_gaps(slots[1].*array, 1);
    slots.push_back(sample_slot({5, 9}, DType::Float32, 2, true));
    slots.back().*array = column_major(slots.back().*array);
  }
  slots[2].gradient = slots[2].gradient.select(0, 1).expand({5, 9});
  check_step(slots, kLargeStep);
}

TEST(Adam, ANaNGradientReachesOnlyItsOwnElement) {
  on_every_instruction_set([] {
    const AdamSlot slot = sample_slot({19}, DType::Float32, 1, true);
    at<float>(slot.gradient, 17) = std::numeric_limits<float>::quiet_NaN();
    check_step({slot}, kLargeStep);
  });
}

TEST(Adam, MomentsDecayToZeroUnlessEpsIsTooSmallToHideIt) {
  for (const double eps : {1e-8, 0.0}) {
    const AdamSlot slot = sample_slot({1}, DType::Float32, 9, false);
    cpu::fill(0, slot.gradient);
    cpu::fill(1.2e-38, slot.mean);
    cpu::fill(1.2e-38, slot.mean_square);
    check_step({slot}, {.beta1 = 0.5, .beta2 = 0.5, .eps = eps});
    EXPECT_EQ(at<float>(slot.mean, 0), 0);
    EXPECT_EQ(at<float>(slot.mean_square, 0) == 0, eps > 0);
  }
}

TEST(Adam, GivesTheSameBitsAtAnyThreadCount) {
  expect_same_bits_at_any_thread_count([] {
    const std::vector<AdamSlot> slots = uneven_slots();
    cpu::adam_step(slots, kLargeStep);
    return slots[1].parameter;
  });
}

}  // namespace
}  // namespace crenel::test
