#include <array>
#include <cmath>
#include <numbers>

#include "crenel/kernels/cpu/operands.h"
#include "kernel_test_support.h"

namespace crenel::test {
namespace {

using Words = std::array<uint32_t, 4>;

Words philox(Words counter, uint32_t low_key, uint32_t high_key) {
  for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ low_key, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ high_key, static_cast<uint32_t>(first)};
  }
  return counter;
}

uint64_t stream_word(uint64_t key, int64_t position) {
  return philox({static_cast<uint32_t>(position / 4), 0, 0, 0}, key, key >> 32)[position % 4];
}

template <class T>
double stream_uniform(uint64_t key, int64_t i) {
  if (std::is_same_v<T, float>) return std::ldexp(stream_word(key, i) >> 8, -24);
  return std::ldexp((stream_word(key, 2 * i + 1) << 32 | stream_word(key, 2 * i)) >> 11, -53);
}

const std::vector<int64_t> kKeys{0, -1, 0x299f31d0a4093822};
const std::vector<int64_t> kLengths{0, 1, 3, 8, 17, 65, 1023, 1024, 1025, 9001};

/// Every other element of a buffer, as keys may have any stride.
Array strided_keys() {
  return array_of<int64_t>({kKeys[0], 7, kKeys[1], 7, kKeys[2]}, {5}).slice(0, 0, 3, 2);
}

Array draw(Distribution distribution, DType dtype, int64_t length) {
  Array out = Array::empty({3, length}, dtype);
  cpu::random(distribution, strided_keys(), out);
  return out;
}

Array drop(const Array& input, double probability) {
  Array out = Array::empty(input.shape(), input.dtype());
  cpu::dropout(input, strided_keys(), probability, out);
  return out;
}

double mean_of(const Array& array, const std::function<double(double)>& term) {
  const Array wide = cpu::as_contiguous(array, DType::Float64);
  double sum = 0;
  for (int64_t i = 0; i < wide.numel(); ++i) sum += term(wide.data<double>()[i]);
  return sum / static_cast<double>(wide.numel());
}

constexpr std::array kFloatingDTypes{DType::Float16, DType::BFloat16, DType::Float32,
                                     DType::Float64};

TEST(Philox, TheOracleGivesThePublishedAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

template <class T>
class Stream : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Stream, Reals);

/// Calls `check(result, row, position)` on each element of `compute(length)`, at each length.
template <class Compute, class Check>
void check_each_position(Compute compute, Check check) {
  on_every_instruction_set([&] {
    for (const int64_t length : kLengths) {
      const Array result = compute(length);
      for (int64_t i = 0; i < 3 * length && !testing::Test::HasFailure(); ++i) {
        check(result, i / length, i % length);
      }
    }
  });
}

TYPED_TEST(Stream, UniformNumbersAreExactlyThoseOfPhilox) {
  using T = TypeParam;
  check_each_position(
      [](int64_t length) { return draw(Distribution::uniform, dtype_of<T>(), length); },
      [](const Array& out, int64_t row, int64_t i) {
        EXPECT_EQ(at<T>(out, row, i), stream_uniform<T>(kKeys[row], i)) << i;
      });
}

TYPED_TEST(Stream, NormalNumbersAreTheBoxMullerTransformOfUniformOnes) {
  using T = TypeParam;
  check_each_position(
      [](int64_t length) { return draw(Distribution::normal, dtype_of<T>(), length); },
      [](const Array& out, int64_t row, int64_t i) {
        const double radius = std::sqrt(-2 * std::log1p(-stream_uniform<T>(kKeys[row], i & ~1)));
        const double angle = 2 * std::numbers::pi * stream_uniform<T>(kKeys[row], i | 1);
        EXPECT_NEAR(at<T>(out, row, i), radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)),
                    32 * std::numeric_limits<T>::epsilon());
      });
}

TYPED_TEST(Stream, DropoutKeepsThePositionsWhoseFloatIsAtLeastTheProbability) {
  using T = TypeParam;
  const Array input = random_array<T>({3, 2 * kLengths.back()}, 1);
  for (const int64_t step : {1, 2}) {
    check_each_position([&](int64_t length) { return drop(input.slice(1, 0, length, step), 0.75); },
                        [&](const Array& out, int64_t row, int64_t i) {
                          const bool kept = stream_uniform<float>(kKeys[row], i) >= 0.75;
                          EXPECT_EQ(at<T>(out, row, i), kept ? 4 * at<T>(input, row, i * step) : 0);
                        });
  }
}

TYPED_TEST(Stream, DropoutOfZeroKeepsAllAndOfOneKeepsNone) {
  using T = TypeParam;
  const Array input = random_array<T>({3, kLengths.back()}, 2);
  for (const int probability : {0, 1}) {
    check_each_position(
        [&](int64_t length) { return drop(input.slice(1, 0, length), probability); },
        [&](const Array& out, int64_t row, int64_t i) {
          EXPECT_EQ(at<T>(out, row, i), probability ? 0 : at<T>(input, row, i));
        });
  }
}

TEST(Random, UniformNumbersFillTheHalfOpenIntervalInEveryDType) {
  for (const DType dtype : kFloatingDTypes) {
    const Array out = draw(Distribution::uniform, dtype, 100000);
    EXPECT_EQ(mean_of(out, [](double x) { return x >= 0 && x < 1; }), 1) << name(dtype);
    EXPECT_NEAR(mean_of(out, [](double x) { return x; }), 0.5, 0.004);
    EXPECT_NEAR(mean_of(out, [](double x) { return x >= 0.75; }), 0.25, 0.004);
  }
}

TEST(Random, NormalNumbersHaveTheRightMomentsInEveryDType) {
  for (const DType dtype : kFloatingDTypes) {
    const Array out = draw(Distribution::normal, dtype, 100000);
    EXPECT_NEAR(mean_of(out, [](double x) { return x; }), 0, 0.008) << name(dtype);
    EXPECT_NEAR(mean_of(out, [](double x) { return x * x; }), 1, 0.012);
    EXPECT_NEAR(mean_of(out, [](double x) { return x * x * x; }), 0, 0.03);
    EXPECT_NEAR(mean_of(out, [](double x) { return x * x * x * x; }), 3, 0.08);
  }
}

TEST(Dropout, DropsTheSameShareInEveryDType) {
  const Array one = array_of<float>({1}, {1, 1});
  for (const double probability : {0.01, 0.1, 0.5, 0.9}) {
    const auto dropped = [&](DType dtype) {
      const Array ones = cpu::converted_copy(one, dtype).expand({3, 50000});
      return mean_of(drop(ones, probability), [](double x) { return x == 0; });
    };
    const double share = dropped(DType::Float32);
    EXPECT_NEAR(share, probability, 4 * std::sqrt(probability * (1 - probability) / 150000));
    for (const DType dtype : kFloatingDTypes) EXPECT_EQ(dropped(dtype), share) << name(dtype);
  }
}

TEST(Random, BitsDoNotDependOnTheThreadCount) {
  const Array input = random_array<float>({3, 30011}, 3);
  expect_same_bits_at_any_thread_count(
      [] { return draw(Distribution::normal, DType::Float32, 30011); });
  expect_same_bits_at_any_thread_count([&] { return drop(input, 0.3); });
}

}  // namespace
}  // namespace crenel::test
