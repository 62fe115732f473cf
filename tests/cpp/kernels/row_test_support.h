#pragma once

#include <cmath>
#include <limits>
#include <string>

#include "crenel/core/error.h"
#include "crenel/kernels/cpu/operands.h"
#include "kernel_test_support.h"

// Lets one oracle in double serve every real dtype and layout.
namespace crenel::test {

using Values = std::vector<double>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline Array from_values(const Values& values, const Shape& shape, DType dtype) {
  return cpu::converted_copy(array_of(values, shape), dtype);
}

/// In row-major order.
inline Values values_of(const Array& array) {
  const Array flat = cpu::converted_copy(array, DType::Float64);
  return {flat.data<double>(), flat.data<double>() + flat.numel()};
}

/// Of either sign and below 4 * `scale`; whole numbers for an integer dtype.
inline Array sample(const Shape& shape, DType dtype, unsigned seed, double scale = 1) {
  std::minstd_rand engine(seed + 1);
  Values values(numel(shape));
  for (double& value : values) value = scale * (static_cast<double>(engine()) * 0x1p-28 - 4);
  return from_values(values, shape, dtype);
}

/// An output that shows any element left unwritten.
inline Array unwritten(const Shape& shape, DType dtype) {
  Array array = Array::empty(shape, dtype);
  cpu::fill(is_inexact(dtype) ? kNaN : 77.0, array);
  return array;
}

/// The same elements with junk between them along `dim`.
inline Array with_gaps(const Array& array, int64_t dim) {
  Array spread = unwritten(with_size(array.shape(), dim, 2 * array.size(dim)), array.dtype())
                     .slice(dim, 0, array.size(dim), 2);
  cpu::copy(array, spread);
  return spread;
}

/// The same elements with the first dim innermost.
inline Array column_major(const Array& array) {
  Dims order = all_dims(array.dim());
  std::reverse(order.begin(), order.end());
  Array reordered = Array::empty(array.shape(), order, array.dtype(), Device::Cpu);
  cpu::copy(array, reordered);
  return reordered;
}

inline std::vector<Array> in_every_layout(const Array& array) {
  return {array, with_gaps(array, 0), with_gaps(array, array.dim() - 1), column_major(array)};
}

/// A few roundings in the dtype.
inline double tolerance(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 1e-3;
    case DType::BFloat16: return 8e-3;
    case DType::Float32: return 1e-6;
    case DType::Float64: return 1e-14;
    default: return 0;
  }
}

/// Allows an error of `tolerance` times (`scale` + the magnitude). NaN and infinities must match.
inline void expect_values(const Array& array, const Values& expected, double scale = 1) {
  const Values actual = values_of(array);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double allowed = tolerance(array.dtype()) * (scale + std::abs(expected[i]));
    const bool close = std::isfinite(expected[i]) && std::abs(actual[i] - expected[i]) <= allowed;
    if (close || actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) {
      continue;
    }
    FAIL() << concat("element ", i, " of ", array.dtype(), " ", array.shape(), " is ", actual[i],
                     ", not ", expected[i]);
  }
}

inline void expect_index_error(const std::function<void()>& call, const std::string& words) {
  try {
    call();
    ADD_FAILURE() << "no error with: " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::IndexError);
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

inline constexpr DType kFloatingDTypes[] = {DType::Float32, DType::Float64, DType::Float16,
                                            DType::BFloat16};

/// On both sides of one, two and 64 vectors of every instruction set.
inline constexpr int64_t kRowWidths[] = {1, 2, 3, 4, 7, 8, 9, 16, 17, 31, 32, 45, 256, 513, 1031};

}  // namespace crenel::test
