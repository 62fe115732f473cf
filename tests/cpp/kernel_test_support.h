#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "crenel/core/array.h"
#include "crenel/kernels/threads.h"

namespace crenel::test {

/// Runs `body` once with each instruction set that this CPU has and the library was built for.
inline void on_every_instruction_set(const std::function<void()>& body) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

/// Expects `compute` to give the same bytes, in a contiguous array, on 1, 2, 3 and 5 threads.
inline void expect_same_bits_at_any_thread_count(const std::function<Array()>& compute) {
  const int64_t before = get_num_threads();
  set_num_threads(1);
  const Array expected = compute();
  for (const int64_t threads : {2, 3, 5}) {
    set_num_threads(threads);
    const Array actual = compute();
    EXPECT_EQ(
        std::memcmp(actual.data(), expected.data(), actual.numel() * itemsize(actual.dtype())), 0)
        << "on " << threads << " threads";
  }
  set_num_threads(before);
}

template <class T>
constexpr DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::Float32;
  return std::is_same_v<T, double> ? DType::Float64 : DType::Int64;
}

template <class T>
Array array_of(const std::vector<T>& values, const Shape& shape) {
  Array array = Array::empty(shape, dtype_of<T>());
  std::copy(values.begin(), values.end(), array.data<T>());
  return array;
}

/// Standard normal floats or doubles.
template <class T>
Array random_array(const Shape& shape, unsigned seed) {
  Array array = Array::empty(shape, dtype_of<T>());
  std::mt19937 engine(seed);
  std::normal_distribution<T> normal;
  std::generate_n(array.data<T>(), array.numel(), [&] { return normal(engine); });
  return array;
}

/// One element of an array with any strides.
template <class T, class... Indices>
T& at(const Array& array, Indices... indices) {
  int64_t offset = 0;
  int64_t dim = 0;
  ((offset += static_cast<int64_t>(indices) * array.stride(dim++)), ...);
  return array.data<T>()[offset];
}

}  // namespace crenel::test
