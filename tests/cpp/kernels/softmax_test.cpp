#include "row_test_support.h"

namespace crenel::test {
namespace {

constexpr int64_t kIgnore = -100;

Values log_softmax_by_loop(const Array& input) {
  Values x = values_of(input);
  const int64_t width = input.size(1);
  for (double* row = x.data(); row != x.data() + x.size(); row += width) {
    const double shift = *std::max_element(row, row + width);
    long double sum = 0;
    for (int64_t c = 0; c < width; ++c) sum += std::exp(row[c] - shift);
    for (int64_t c = 0; c < width; ++c)
      row[c] = static_cast<double>(row[c] - shift - std::log(sum));
  }
  return x;
}

Array softmax_of(bool log, const Array& input) {
  Array out = unwritten(input.shape(), input.dtype());
  cpu::softmax(log, input, out);
  return out;
}

void check_softmax(const Array& input) {
  Values expected = log_softmax_by_loop(input);
  expect_values(softmax_of(true, input), expected);
  for (double& value : expected) value = std::exp(value);
  expect_values(softmax_of(false, input), expected, 0.1);
}

struct Losses {
  Array loss;
  Array grad;
};

Losses cross_entropy_of(const Array& logits, const Array& targets, const Array& grad) {
  Losses result{unwritten(targets.shape(), logits.dtype()),
                unwritten(logits.shape(), logits.dtype())};
  const Array statistics = unwritten({logits.size(0), 2}, compute_dtype(logits.dtype()));
  cpu::cross_entropy(logits, targets, kIgnore, result.loss, statistics);
  cpu::cross_entropy_backward(grad, logits, targets, kIgnore, with_gaps(statistics, 1),
                              result.grad);
  return result;
}

void check_cross_entropy(const Array& logits, const Array& targets, const Array& grad) {
  const Values log_chances = log_softmax_by_loop(logits);
  const Values incoming = values_of(grad);
  const int64_t width = logits.size(1);
  Values loss(logits.size(0));
  Values expected(log_chances.size());
  for (int64_t r = 0; r < logits.size(0); ++r) {
    const int64_t target = at<int64_t>(targets, r);
    if (target == kIgnore) continue;
    loss[r] = -log_chances[r * width + target];
    for (int64_t c = 0; c < width; ++c) {
      const double chance = std::exp(log_chances[r * width + c]);
      expected[r * width + c] = incoming[r] * (chance - (c == target ? 1 : 0));
    }
  }
  const Losses actual = cross_entropy_of(logits, targets, grad);
  expect_values(actual.loss, loss);
  expect_values(actual.grad, expected);
}

/// Calls `check` on rows of each width, dtype and layout, with each instruction set.
void for_every_input(const std::function<void(const Array&)>& check) {
  for (const DType dtype : kFloatingDTypes) {
    for (const int64_t width : kRowWidths) {
      const Array input = sample({4, width}, dtype, 1);
      on_every_instruction_set([&] { check(input); });
      for (const Array& strided : in_every_layout(input)) check(strided);
    }
  }
  check(sample({700, 45}, DType::Float32, 2));
  check(sample({4, 200'000}, DType::Float32, 3));
  check(sample({0, 3}, DType::Float32, 4));
}

/// Rows of 19 with huge logits, infinities and NaN in a whole vector and in the tail.
Array awkward_logits(DType dtype) {
  Values values;
  for (const double rest : {0.5, 1e7, -1e30, -kInfinity}) {
    for (const double special : {rest + 2, 3e38, -kInfinity, kInfinity, kNaN}) {
      for (const int position : {0, 5, 18}) {
        values.insert(values.end(), 19, rest);
        values[values.size() - 19 + position] = special;
      }
    }
  }
  return from_values(values, {std::ssize(values) / 19, 19}, dtype);
}

TEST(Softmax, MatchesALoop) { for_every_input(check_softmax); }

TEST(Softmax, BackwardMatchesALoop) {
  for_every_input([](const Array& input) {
    const int64_t width = input.size(1);
    const Array grad = with_gaps(sample(input.shape(), input.dtype(), 5), 0);
    const Values g = values_of(grad);
    for (const bool log : {false, true}) {
      const Array result = softmax_of(log, input);
      const Values y = values_of(result);
      Values expected(y.size());
      for (int64_t first = 0; first < input.numel(); first += width) {
        long double sum = 0;
        for (int64_t i = first; i < first + width; ++i) sum += log ? g[i] : g[i] * y[i];
        for (int64_t i = first; i < first + width; ++i) {
          expected[i] =
              static_cast<double>(log ? g[i] - std::exp(y[i]) * sum : y[i] * (g[i] - sum));
        }
      }
      const Array out = unwritten(input.shape(), input.dtype());
      cpu::softmax_backward(log, grad, result, out);
      expect_values(out, expected, 4);
    }
  });
}

TEST(Softmax, IsStableAndSpreadsNaNOverItsRow) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    on_every_instruction_set([&] { check_softmax(awkward_logits(dtype)); });
  }
}

TEST(Softmax, AMaskedEntryIsExactlyZero) {
  const Array input = from_values({3, -kInfinity, 3}, {1, 3}, DType::Float32);
  EXPECT_EQ(values_of(softmax_of(false, input)), (Values{0.5, 0, 0.5}));
}

TEST(CrossEntropy, MatchesALoop) {
  for_every_input([](const Array& logits) {
    std::vector<int64_t> targets(logits.size(0));
    for (int64_t r = 0; r < logits.size(0); ++r) {
      targets[r] = r % 4 == 2 ? kIgnore : (logits.size(1) - 1) * (r % 4) / 3;
    }
    const Shape shape{logits.size(0)};
    check_cross_entropy(logits, with_gaps(array_of(targets, shape), 0),
                        with_gaps(sample(shape, logits.dtype(), 6, 0.25), 0));
  });
}

TEST(CrossEntropy, IsStableAndSpreadsNaNOverItsRow) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Array logits = awkward_logits(dtype);
    const Shape shape{logits.size(0)};
    on_every_instruction_set([&] {
      check_cross_entropy(logits, array_of<int64_t>({5}, {1}).expand(shape),
                          from_values({0.5}, {1}, dtype).expand(shape));
    });
  }
}

TEST(CrossEntropy, AnIgnoredRowIsExactlyZeroWhateverItHolds) {
  const Array logits = awkward_logits(DType::Float32);
  const Shape shape{logits.size(0)};
  const Losses actual = cross_entropy_of(logits, array_of<int64_t>({kIgnore}, {1}).expand(shape),
                                         unwritten(shape, DType::Float32));
  EXPECT_EQ(values_of(actual.loss), Values(logits.size(0)));
  EXPECT_EQ(values_of(actual.grad), Values(logits.numel()));
}

TEST(CrossEntropy, ATargetOutOfRangeRaises) {
  const Array grad = sample({2}, DType::Float32, 7);
  for (const int64_t classes : {0, 3}) {
    for (const int64_t bad : {int64_t{-1}, classes}) {
      const Array logits = sample({2, classes}, DType::Float32, 8);
      expect_index_error(
          [&] {
            cross_entropy_of(logits, array_of<int64_t>({kIgnore, bad}, {2}), grad);
          },
          concat("target ", bad, " is out of bounds for ", classes, " classes"));
    }
  }
}

TEST(Softmax, GivesTheSameBitsAtAnyThreadCount) {
  const Array logits = sample({500, 131}, DType::Float32, 9);
  const Array targets = array_of<int64_t>({130}, {1}).expand({500});
  expect_same_bits_at_any_thread_count([&] { return softmax_of(false, logits); });
  expect_same_bits_at_any_thread_count(
      [&] { return cross_entropy_of(logits, targets, logits.select(1, 0)).grad; });
}

}  // namespace
}  // namespace crenel::test
