#include "row_test_support.h"

namespace crenel::test {
namespace {

constexpr double kEps = 1e-5;

template <class Field>
struct Results {
  Field out;
  Field statistics;
  Field grad_input;
  Field grad_weight;
  Field grad_bias;
};

Results<Array> by_kernels(const Array& input, const Array& weight, const Array& bias,
                          const Array& grad) {
  const DType dtype = input.dtype();
  Results<Array> r{unwritten(input.shape(), dtype),
                   unwritten({input.size(0), 2}, compute_dtype(dtype)),
                   unwritten(input.shape(), dtype), unwritten({input.size(1)}, dtype),
                   unwritten({input.size(1)}, dtype)};
  cpu::layer_norm(input, weight, bias, kEps, r.out, r.statistics);
  cpu::layer_norm_backward(grad, input, weight, r.statistics, r.grad_input, r.grad_weight,
                           r.grad_bias);
  return r;
}

Results<Values> by_loop(const Array& input, const Array& weight, const Array& bias,
                        const Array& grad) {
  const int64_t width = input.size(1);
  const Values w = weight ? values_of(weight) : Values(width, 1);
  const Values b = bias ? values_of(bias) : Values(width, 0);
  Results<Values> r{{}, {}, {}, Values(width), Values(width)};
  for (int64_t index = 0; index < input.size(0); ++index) {
    const Values x = values_of(input.select(0, index));
    const Values g = values_of(grad.select(0, index));
    const auto mean_of = [&](const auto& term) {
      long double sum = 0;
      for (int64_t c = 0; c < width; ++c) sum += term(c);
      return sum / width;
    };
    const long double mean = mean_of([&](int64_t c) { return x[c]; });
    const long double variance = mean_of([&](int64_t c) { return (x[c] - mean) * (x[c] - mean); });
    const auto scale = static_cast<double>(1 / std::sqrt(variance + kEps));
    const auto y = [&](int64_t c) { return static_cast<double>(x[c] - mean) * scale; };
    const auto mean_grad = static_cast<double>(mean_of([&](int64_t c) { return g[c] * w[c]; }));
    const auto slope = static_cast<double>(mean_of([&](int64_t c) { return g[c] * w[c] * y(c); }));
    r.statistics.insert(r.statistics.end(), {static_cast<double>(mean), scale});
    for (int64_t c = 0; c < width; ++c) {
      r.out.push_back(y(c) * w[c] + b[c]);
      r.grad_input.push_back((g[c] * w[c] - mean_grad - y(c) * slope) * scale);
      r.grad_weight[c] += g[c] * y(c);
      r.grad_bias[c] += g[c];
    }
  }
  return r;
}

void check(const Array& input, const Array& weight, const Array& bias) {
  const Array grad = with_gaps(sample(input.shape(), input.dtype(), 1, 0.25), 0);
  const Results<Values> expected = by_loop(input, weight, bias, grad);
  double largest_scale = 1;
  for (size_t i = 1; i < expected.statistics.size(); i += 2) {
    largest_scale = std::fmax(largest_scale, expected.statistics[i]);
  }
  const double sum_scale = std::sqrt(static_cast<double>(input.size(0)));
  on_every_instruction_set([&] {
    const Results<Array> actual = by_kernels(input, weight, bias, grad);
    expect_values(actual.out, expected.out);
    expect_values(actual.statistics, expected.statistics);
    expect_values(actual.grad_input, expected.grad_input, largest_scale);
    expect_values(actual.grad_weight, expected.grad_weight, sum_scale);
    expect_values(actual.grad_bias, expected.grad_bias, sum_scale);
  });
}

void check_affine(const Array& input) {
  const Shape shape{input.size(1)};
  check(input, with_gaps(sample(shape, input.dtype(), 2, 0.25), 0),
        sample(shape, input.dtype(), 3, 0.25));
}

TEST(LayerNorm, MatchesALoop) {
  for (const DType dtype : kFloatingDTypes) {
    for (const int64_t width : kRowWidths) check_affine(sample({3, width}, dtype, 4));
    for (const int64_t rows : {0, 1, 16, 17, 2100}) check_affine(sample({rows, 21}, dtype, 5));
  }
  check_affine(sample({2, 100'000}, DType::Float32, 6));
}

TEST(LayerNorm, TakesAnyStridesAndNoWeightOrBias) {
  const Array row = sample({37}, DType::Float32, 7, 0.25);
  for (const Array& input : in_every_layout(sample({20, 37}, DType::Float32, 8))) {
    check(input, {}, {});
    check(input, row, {});
    check(input, {}, row);
  }
  check_affine(row.expand({5, 37}));
}

TEST(LayerNorm, IsAccurateWhenTheMeanDwarfsTheDeviation) {
  Values values = values_of(sample({5, 300}, DType::Float64, 9, 0.1));
  for (double& value : values) value += 1e5;
  check_affine(from_values(values, {5, 300}, DType::Float32));
}

TEST(LayerNorm, AConstantRowGivesExactlyZero) {
  const Array input = from_values(Values(77, 12345.678), {1, 77}, DType::Float32);
  on_every_instruction_set(
      [&] { EXPECT_EQ(values_of(by_kernels(input, {}, {}, input).out), Values(77)); });
}

TEST(LayerNorm, KeepsNaNInItsRow) {
  const Array input = sample({3, 19}, DType::Float32, 10);
  at<float>(input, 1, 18) = std::numeric_limits<float>::quiet_NaN();
  check_affine(input);
}

TEST(LayerNorm, GivesTheSameBitsAtAnyThreadCount) {
  const Array input = sample({900, 70}, DType::Float32, 11);
  const Array grad = sample({900, 70}, DType::Float32, 12);
  using R = Results<Array>;
  for (const auto field : {&R::out, &R::grad_input, &R::grad_weight, &R::grad_bias}) {
    expect_same_bits_at_any_thread_count([&] { return by_kernels(input, {}, {}, grad).*field; });
  }
}

}  // namespace
}  // namespace crenel::test
