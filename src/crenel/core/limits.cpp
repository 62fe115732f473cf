#include "crenel/core/limits.h"

#include <cfloat>

#include "crenel/core/error.h"

namespace crenel {

FloatLimits float_limits(DType dtype) {
  switch (real_dtype(dtype)) {
    case DType::Float16: return {0x1p-10, 0x1p-14, 0x1.ffcp15, 1e-3};
    case DType::BFloat16: return {0x1p-7, FLT_MIN, 0x1.fep127, 1e-2};
    case DType::Float32: return {FLT_EPSILON, FLT_MIN, FLT_MAX, 1e-6};
    case DType::Float64: return {DBL_EPSILON, DBL_MIN, DBL_MAX, 1e-15};
    default: CRENEL_FAIL(TypeError, dtype, " is not floating or complex. Use iinfo for integers.");
  }
}

IntegerLimits integer_limits(DType dtype) {
  CRENEL_CHECK(is_integer(dtype), TypeError, dtype,
               " is not an integer dtype. Use finfo for floating ones.");
  if (dtype == DType::UInt8) return {0, UINT8_MAX};
  const int64_t max = INT64_MAX >> (64 - 8 * itemsize(dtype));
  return {-max - 1, max};
}

}  // namespace crenel
