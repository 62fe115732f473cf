#include "crenel/core/dtype.h"

#include <algorithm>

namespace crenel {

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  if (low == DType::Float64 && high == DType::Complex64) return DType::Complex128;
  return high;
}

DType default_dtype(Category category) {
  constexpr std::array kDefaults{DType::Bool, DType::Int64, DType::Float32, DType::Complex64};
  return kDefaults[static_cast<int>(category)];
}

const char* name(DType dtype) {
  constexpr std::array<const char*, kDTypeCount> kNames{
      "bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<int>(dtype)];
}

void describe(std::string& text, DType dtype) { text += name(dtype); }

}  // namespace crenel
