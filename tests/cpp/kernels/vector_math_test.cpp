#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "kernel_test_support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector_math_test.cpp"
#include <hwy/foreach_target.h>

#include "crenel/kernels/cpu/vector_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {

template <class T>
void map_values(std::string_view function, T* values, int64_t count) {
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  for (int64_t i = 0; i < count; i += lanes) {
    const int64_t used = std::min(lanes, count - i);
    auto x = load_first_or(splat(d, 1), d, values + i, used);
    if (function == "exp") x = exp(d, x);
    if (function == "exp_nonpositive") x = exp_nonpositive(d, x);
    if (function == "log") x = log(d, x);
    if (function == "tanh") x = tanh(d, x);
    if (function == "sigmoid") x = sigmoid(d, x);
    if (function == "erf") x = erf(d, x);
    if (function == "expm1") x = expm1(d, x);
    if (function == "log1p") x = log1p(d, x);
    if (function == "sin") x = sin(d, x);
    if (function == "cos") x = cos(d, x);
    if (function == "tan") x = tan(d, x);
    if (function == "asin") x = asin(d, x);
    if (function == "acos") x = acos(d, x);
    if (function == "atan") x = atan(d, x);
    if (function == "atanh") x = atanh(d, x);
    if (function == "logit") x = logit(d, x);
    store_first(x, d, values + i, used);
  }
}

void map_floats(std::string_view function, float* values, int64_t count) {
  map_values(function, values, count);
}

void map_doubles(std::string_view function, double* values, int64_t count) {
  map_values(function, values, count);
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(map_floats);
HWY_EXPORT(map_doubles);

void map(const char* function, float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(map_floats)(function, values, count);
}

void map(const char* function, double* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(map_doubles)(function, values, count);
}

/// Special values, random bit patterns, and dense samples up to where `exp` over- and underflows.
template <class T>
std::vector<T> arguments() {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> values{Limits::quiet_NaN()};
  for (const T x : {T{0}, T{1}, Limits::denorm_min(), Limits::min(), Limits::max(),
                    Limits::infinity(), std::log(Limits::max())}) {
    values.insert(values.end(), {x, -x});
  }
  std::mt19937_64 engine(1);
  std::uniform_real_distribution<T> uniform(-1, 1);
  for (int i = 0; i < 20000; ++i) {
    values.push_back(std::bit_cast<T>(static_cast<Bits>(engine())));
    for (const T scale : {1, 6, sizeof(T) == 4 ? 110 : 760}) {
      values.push_back(scale * uniform(engine));
    }
  }
  return values;
}

using Oracle = long double (*)(long double);

template <class T>
double error_in_ulp(T actual, long double exact) {
  const T rounded = static_cast<T>(exact);
  const bool same_sign = std::signbit(actual) == std::signbit(rounded);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || exact == 0) return actual == rounded && same_sign ? 0 : INFINITY;
  const T ulp = std::abs(rounded) - std::nextafter(std::abs(rounded), T{-1});
  return std::isnan(actual) ? INFINITY : static_cast<double>(std::abs(actual - exact) / ulp);
}

template <class T>
void expect_within(double bound, const char* function, Oracle oracle,
                   const std::vector<T>& inputs = arguments<T>()) {
  std::vector<long double> exact(inputs.size());
  std::transform(inputs.begin(), inputs.end(), exact.begin(), oracle);
  test::on_every_instruction_set([&] {
    std::vector<T> results = inputs;
    map(function, results.data(), std::ssize(results));
    std::pair<double, T> worst{0, 0};
    for (size_t i = 0; i < inputs.size(); ++i) {
      worst = std::max(worst, {error_in_ulp(results[i], exact[i]), inputs[i]});
    }
    EXPECT_LE(worst.first, bound) << function << " of " << worst.second;
  });
}

template <class T>
class VectorMath : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(VectorMath, Reals);

TYPED_TEST(VectorMath, KeepsItsStatedErrorOverTheWholeRange) {
  expect_within<TypeParam>(1.5, "exp", [](long double x) { return std::exp(x); });
  expect_within<TypeParam>(1.5, "log", [](long double x) { return std::log(x); });
  expect_within<TypeParam>(3, "tanh", [](long double x) { return std::tanh(x); });
  expect_within<TypeParam>(3, "erf", [](long double x) { return std::erf(x); });
  expect_within<TypeParam>(3, "sigmoid", [](long double x) { return 1 / (1 + std::exp(-x)); });
  expect_within<TypeParam>(3, "expm1", [](long double x) { return std::expm1(x); });
  expect_within<TypeParam>(2.5, "log1p", [](long double x) { return std::log1p(x); });
  expect_within<TypeParam>(4, "asin", [](long double x) { return std::asin(x); });
  expect_within<TypeParam>(4, "acos", [](long double x) { return std::acos(x); });
  expect_within<TypeParam>(4, "atan", [](long double x) { return std::atan(x); });
  expect_within<TypeParam>(3, "atanh", [](long double x) { return std::atanh(x); });
  expect_within<TypeParam>(3, "logit", [](long double p) {
    return p > 0.25 && p < 0.75 ? 2 * std::atanh(2 * p - 1) : std::log(p / (1 - p));
  });
}

TYPED_TEST(VectorMath, TrigonometryKeepsItsErrorAtRightAnglesAndForHugeAngles) {
  std::vector<TypeParam> angles = arguments<TypeParam>();
  for (int k = 1; k < 30000; ++k) angles.push_back(k * std::numbers::pi_v<long double> / 2);
  expect_within<TypeParam>(
      3, "sin", [](long double x) { return std::sin(x); }, angles);
  expect_within<TypeParam>(
      3, "cos", [](long double x) { return std::cos(x); }, angles);
  expect_within<TypeParam>(
      5, "tan", [](long double x) { return std::tan(x); }, angles);
}

TYPED_TEST(VectorMath, ExpNonpositiveFlushesToZeroAndKeepsNaN) {
  std::vector<TypeParam> inputs = arguments<TypeParam>();
  for (TypeParam& x : inputs) x = -std::abs(x);
  const Oracle flushed = [](long double x) {
    return x < (sizeof(TypeParam) == 4 ? -87 : -708) ? 0 : std::exp(x);
  };
  expect_within<TypeParam>(3, "exp_nonpositive", flushed, inputs);
  expect_within<TypeParam>(0, "exp_nonpositive", flushed, {0.0, -0.0, -INFINITY});
}

TYPED_TEST(VectorMath, PartialVectorsTouchOnlyTheirLanes) {
  test::on_every_instruction_set([] {
    for (int64_t count = 0; count < 35; ++count) {
      std::vector<TypeParam> values(64, 0);
      map("exp", values.data() + 1, count);
      for (int64_t i = 0; i < 64; ++i) EXPECT_EQ(values[i], i >= 1 && i <= count ? 1 : 0);
    }
  });
}

}  // namespace
}  // namespace crenel::cpu
#endif
