#include "attention_test_support.h"
#include "crenel/core/error.h"

namespace crenel::test {
namespace {

double tolerance(DType dtype) {
  if (dtype == DType::Float64) return 1e-13;
  if (dtype == DType::Float32) return 1e-5;
  return dtype == DType::Float16 ? 2e-3 : 2e-2;
}

/// NaN is expected in the same places. The gaps between rows must still hold the 0xFF put there.
void expect_close(const Array& actual, const Array& expected) {
  const Array got = cpu::converted_copy(actual, DType::Float64);
  const Array wanted = cpu::converted_copy(expected, DType::Float64);
  for (int64_t i = 0; i < got.numel(); ++i) {
    const double x = got.data<double>()[i], y = wanted.data<double>()[i];
    const bool close = std::abs(x - y) <= tolerance(actual.dtype()) * (1 + std::abs(y));
    ASSERT_TRUE(close || (std::isnan(x) && std::isnan(y))) << x << " is not " << y << " at " << i;
  }
  for (int64_t gap = actual.size(3); gap < actual.span(); gap += actual.stride(1)) {
    ASSERT_EQ(actual.data()[gap * itemsize(actual.dtype())], std::byte{0xFF}) << "gap " << gap;
  }
}

void expect_matches_plain_loop(const AttentionProblem& problem) {
  SCOPED_TRACE(concat(problem.inputs.query.dtype(), " ", problem.inputs.query.shape(),
                      problem.inputs.causal ? ", causal" : ""));
  const AttentionResults expected = run_plain_loop(problem);
  on_every_instruction_set([&] {
    const AttentionResults actual = run_kernels(problem);
    for (int i = 0; i < 4; ++i) {
      SCOPED_TRACE((std::array{"result", "grad_query", "grad_key", "grad_value"}[i]));
      expect_close(actual[i], expected[i]);
    }
  });
}

/// In float and double, with and without a causal mask. `alter` may change the inputs.
void check(AttentionCase c, const std::function<void(AttentionProblem&)>& alter = {}) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const bool causal : {false, true}) {
      c.causal = causal;
      AttentionProblem problem = make_problem(c, dtype);
      if (alter) alter(problem);
      expect_matches_plain_loop(problem);
    }
  }
}

Array random_bias(const AttentionProblem& problem, const Shape& shape) {
  return cpu::converted_copy(random_array<float>(shape, 99), problem.grad.dtype());
}

TEST(Attention, MatchesAPlainLoopAtEveryShortLength) {
  std::vector<int64_t> lengths(35);
  std::iota(lengths.begin(), lengths.end(), 0);
  check({.queries = lengths, .width = 16, .heads = 2});
}

TEST(Attention, MatchesAPlainLoopAroundEachTileBoundary) {
  check({.queries = {47, 48, 49, 95, 96, 97, 145, 191, 192, 193}, .width = 5});
}

TEST(Attention, MatchesAPlainLoopAtAnyWidth) {
  for (const int64_t width : {0, 1, 2, 3, 7, 12, 17, 24, 31, 48, 64, 83}) {
    check({.queries = {3, 50, 13}, .width = width, .heads = 2});
  }
}

TEST(Attention, ValuesMayHaveAnotherWidth) {
  for (const auto& [width, value_width] : {std::pair{0, 9}, {9, 0}, {4, 35}, {32, 6}}) {
    check({.queries = {100, 7}, .width = width, .value_width = value_width});
  }
}

TEST(Attention, KeysMayHaveOtherLengthsThanQueries) {
  check({.queries = {0, 5, 1, 200, 0, 50, 20, 110, 3}, .keys = {4, 0, 300, 1, 0, 110, 30, 50, 0}});
}

TEST(Attention, AcceptsEmptyDims) {
  check({.queries = {}});
  check({.queries = {0}, .keys = {5}});
  check({.queries = {5}, .keys = {0}});
  check({.queries = {5}, .groups = 0});
  check({.queries = {5}, .heads = 0});
  check({.queries = {5}, .heads = 0, .key_heads = 1});
}

TEST(Attention, HeadsMayShareKeysInSeveralGroups) {
  check({.queries = {9, 101, 0, 20}, .width = 12, .groups = 2, .heads = 6, .key_heads = 2});
}

TEST(Attention, ALongSegmentSharedAmongThreadsMatchesAPlainLoop) {
  check({.queries = {3, 790, 20}, .keys = {3, 870, 20}, .width = 3, .dropout = 0.2});
  check({.queries = {500, 2}, .keys = {390, 2}, .width = 2, .heads = 2, .key_heads = 1});
}

TEST(Attention, ReadsInputsWithAnyStrides) {
  check({.queries = {60, 5}, .heads = 2}, [](AttentionProblem& problem) {
    AttentionInputs& in = problem.inputs;
    in.query = cpu::converted_copy(in.query.transpose(2, 3), in.query.dtype()).transpose(2, 3);
    in.key = in.key.slice(1, 0, 1).expand(in.key.shape());
    in.value = in.value.slice(2, 0, 1).expand(in.value.shape());
    problem.grad = problem.grad.slice(3, 0, 1).expand(problem.grad.shape());
  });
}

TEST(Attention, AddsABiasWithAnyStrides) {
  const AttentionCase c{.queries = {7, 53}, .keys = {10, 100}, .groups = 2, .heads = 2};
  for (const Shape& shape : {Shape{2, 2, 60, 110}, Shape{2, 1, 1, 110}, Shape{1, 2, 60, 1}}) {
    check(c, [&](AttentionProblem& problem) {
      problem.inputs.bias = random_bias(problem, shape).expand({2, 2, 60, 110});
    });
  }
  check(c, [](AttentionProblem& problem) {
    problem.inputs.bias = random_bias(problem, {2, 2, 110, 60}).transpose(2, 3);
  });
}

TEST(Attention, InfiniteBiasesHideKeysAndAQueryThatSeesNoneGivesZeros) {
  check({.queries = {200}}, [](AttentionProblem& problem) {
    const Array bias = random_bias(problem, {1, 1, 200, 200});
    cpu::fill(-INFINITY, bias.slice(2, 0, 20, 10));
    cpu::fill(-INFINITY, bias.slice(2, 1, 20, 10).slice(3, 0, 120));
    cpu::fill(-INFINITY, bias.slice(2, 2, 20, 10).slice(3, 90, 110));
    problem.inputs.bias = bias;
  });
}

TEST(Attention, ScoresFarApartNeitherOverflowNorUnderflow) {
  AttentionProblem problem =
      make_problem({.queries = {200}, .width = 0, .value_width = 4}, DType::Float32);
  problem.inputs.bias = Array::empty({1, 1, 200, 200}, DType::Float32);
  for (int64_t i = 0; i < 200 * 200; ++i) {
    const int64_t row = i / 200;
    problem.inputs.bias.data<float>()[i] = static_cast<float>((row - 100) * (i % 200 - 300));
  }
  expect_matches_plain_loop(problem);
}

TEST(Attention, NaNReachesOnlyWhatDependsOnIt) {
  for (int poisoned = 0; poisoned < 4; ++poisoned) {
    check({.queries = {5, 20, 4, 120, 6}, .width = 6, .heads = 2}, [&](AttentionProblem& problem) {
      const AttentionInputs& in = problem.inputs;
      const Array array = std::array{in.query, in.key, in.value, problem.grad}[poisoned];
      for (const int64_t row : {14, 130})
        cpu::fill(NAN, array.select(2, row).select(1, 1).select(1, 0));
    });
  }
}

TEST(Attention, DropsTheWeightsThatAttentionDropoutNames) {
  for (const double dropout : {0.3, 1.0}) {
    check(
        {.queries = {5, 0, 110, 18}, .groups = 2, .heads = 2, .key_heads = 1, .dropout = dropout});
  }
}

TEST(Attention, HalfPrecisionMatchesAPlainLoop) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    AttentionProblem problem =
        make_problem({.queries = {9, 100}, .width = 12, .heads = 2, .dropout = 0.1}, dtype);
    problem.inputs.bias = random_bias(problem, {1, 2, 1, 109}).expand({1, 2, 109, 109});
    expect_matches_plain_loop(problem);
  }
}

TEST(Attention, BitsDoNotDependOnTheThreadCount) {
  for (const bool causal : {false, true}) {
    const AttentionProblem problem = make_problem({.queries = {30, 800, 2, 9, 100},
                                                   .heads = 2,
                                                   .key_heads = 1,
                                                   .causal = causal,
                                                   .dropout = 0.1},
                                                  DType::Float32);
    for (int i = 0; i < 4; ++i) {
      expect_same_bits_at_any_thread_count(
          [&] { return cpu::converted_copy(run_kernels(problem)[i], DType::Float32); });
    }
  }
}

Array dropout_factors(DType dtype, int64_t first_query, int64_t queries, int64_t keys) {
  const Array out = Array::empty({1, 2, queries, keys}, dtype);
  cpu::attention_dropout(array_of<int64_t>({11, 12}, {1, 2}), first_query, 0.75, out);
  return cpu::as_contiguous(out, DType::Float32);
}

TEST(AttentionDropout, DependsOnlyOnTheStreamTheQueryAndTheKey) {
  const Array whole = dropout_factors(DType::Float32, 0, 120, 200);
  const Array part = cpu::converted_copy(whole.slice(2, 13, 101).slice(3, 0, 99), DType::Float32);
  on_every_instruction_set([&] {
    for (const DType dtype : {DType::BFloat16, DType::Float32, DType::Float64}) {
      const Array alone = dropout_factors(dtype, 13, 101, 99);
      EXPECT_EQ(std::memcmp(alone.data(), part.data(), part.numel() * sizeof(float)), 0);
    }
  });
}

TEST(AttentionDropout, KeepsTheRightShareIndependently) {
  constexpr int64_t kSide = 400;
  const Array factors = dropout_factors(DType::Float32, 0, kSide, kSide);
  const float* kept = factors.data<float>();
  const auto mean_product = [&](int64_t distance) {
    return std::inner_product(kept, kept + kSide * kSide, kept + distance, 0.0) / (kSide * kSide);
  };
  EXPECT_TRUE(std::all_of(kept, kept + factors.numel(), [](float x) { return x == 0 || x == 4; }));
  EXPECT_NEAR(mean_product(0), 4, 0.07);
  for (const int64_t distance : {int64_t{1}, int64_t{4}, int64_t{96}, kSide, kSide * kSide}) {
    EXPECT_NEAR(mean_product(distance), 1, 0.045) << distance;
  }
}

}  // namespace
}  // namespace crenel::test
