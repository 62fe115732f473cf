#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "crenel/core/error.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/parallel.h"
#include "crenel/kernels/cpu/random_stream.h"
#include "crenel/kernels/sampling_kernels.h"

namespace crenel::cpu {
namespace {

int64_t key_of(const Array& keys, int64_t row) {
  return keys.data<int64_t>()[row * keys.stride(0)];
}

template <class T>
std::span<T> row_of(const Array& matrix, int64_t row) {
  return {matrix.data<T>() + row * matrix.size(1), static_cast<size_t>(matrix.size(1))};
}

void for_each_row(const Array& matrix, FunctionRef<void(int64_t)> body) {
  const int64_t grain = 1 + 8 * kChunk / (1 + matrix.size(1));
  parallel_for(matrix.size(0), grain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

void integers(const Array& keys, int64_t first, int64_t last, const Array& out) {
  const auto lowest = static_cast<uint64_t>(first);
  const uint64_t choices = static_cast<uint64_t>(last) - lowest + 1;
  for_each_chunk(out, [&](int64_t row, int64_t start, int64_t count) {
    RandomStream stream(key_of(keys, row), start);
    for (int64_t& drawn : row_of<int64_t>(out, row).subspan(start, count)) {
      drawn = static_cast<int64_t>(lowest + stream.below(choices));
    }
  });
}

/// Fisher and Yates's shuffle, placing each number as it is written.
void permutation(const Array& keys, const Array& out) {
  for_each_row(out, [&](int64_t row) {
    RandomStream stream(key_of(keys, row));
    const std::span<int64_t> order = row_of<int64_t>(out, row);
    for (int64_t i = 0; i < std::ssize(order); ++i) {
      order[i] = i;
      std::swap(order[i], order[stream.below(i + 1)]);
    }
  });
}

/// Scales a row so that its largest weight is 1, after which no sum or quotient is out of range.
void check_and_scale(std::span<double> weights, int64_t row, int64_t needed) {
  double largest = 0;
  int64_t positive = 0;
  for (const double weight : weights) {
    CRENEL_CHECK(weight >= 0 && weight < INFINITY, RuntimeError,
                 "weights must be finite and not negative, but row ", row, " has ", weight, ".");
    if (weight > largest) largest = weight;
    positive += weight > 0 ? 1 : 0;
  }
  CRENEL_CHECK(positive >= needed, RuntimeError, "row ", row, " has ", positive,
               " positive weights, but needs at least ", needed, ".");
  for (double& weight : weights) weight /= largest;
}

/// The first position whose running total exceeds `target`. It has no branch to mispredict.
int64_t position_above(std::span<const double> totals, double target) {
  size_t first = 0;
  for (size_t length = totals.size(); length > 1; length -= length / 2) {
    first += totals[first + length / 2 - 1] <= target ? length / 2 : 0;
  }
  return static_cast<int64_t>(first);
}

void with_replacement(const Array& keys, const Array& weights, const Array& out) {
  for_each_row(weights, [&](int64_t row) {
    check_and_scale(row_of<double>(weights, row), row, 1);
    double total = 0;
    for (double& weight : row_of<double>(weights, row)) weight = total += weight;
  });
  for_each_chunk(out, [&](int64_t row, int64_t start, int64_t count) {
    RandomStream stream(key_of(keys, row), start);
    const std::span<double> totals = row_of<double>(weights, row);
    for (int64_t& drawn : row_of<int64_t>(out, row).subspan(start, count)) {
      drawn = position_above(totals, stream.fraction() * totals.back());
    }
  });
}

/// Each position finishes at an exponential time with its weight as the rate, and the first to
/// finish win: Efraimidis and Spirakis, "Weighted random sampling with a reservoir" (2006).
void race(RandomStream stream, std::span<const double> weights, std::span<int64_t> winners) {
  std::vector<std::pair<double, int64_t>> leaders;
  const auto keep_the_fastest = [&] {
    std::ranges::nth_element(leaders, leaders.begin() + std::ssize(winners) - 1);
    leaders.resize(winners.size());
    return leaders.back().first;
  };
  double to_beat = INFINITY;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    // -log(1 - u) is at least u, so most positions lose without a logarithm.
    const double u = stream.fraction();
    if (weights[i] == 0 || u > to_beat * weights[i]) continue;
    leaders.emplace_back(-std::log(1 - u) / weights[i], i);
    if (leaders.size() == 2 * winners.size()) to_beat = keep_the_fastest();
  }
  CRENEL_CHECK(leaders.size() >= winners.size(), RuntimeError,
               "the weights differ by more than float64 can hold. Clamp the smallest.");
  keep_the_fastest();
  std::ranges::sort(leaders);
  std::ranges::transform(leaders, winners.begin(), &std::pair<double, int64_t>::second);
}

void multinomial(const Array& keys, const Array& weights, bool replacement, const Array& out) {
  const Array scratch = converted_copy(weights, DType::Float64);
  if (replacement || out.size(1) == 1) return with_replacement(keys, scratch, out);
  for_each_row(scratch, [&](int64_t row) {
    check_and_scale(row_of<double>(scratch, row), row, out.size(1));
    race(RandomStream(key_of(keys, row)), row_of<double>(scratch, row), row_of<int64_t>(out, row));
  });
}

}  // namespace

const SamplingKernels kSamplingKernels{integers, permutation, multinomial};

}  // namespace crenel::cpu
