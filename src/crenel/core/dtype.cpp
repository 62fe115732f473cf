#include "crenel/core/dtype.h"

#include <algorithm>
#include <atomic>

#include "crenel/core/error.h"

namespace crenel {
namespace {

std::atomic<DType> default_floating{DType::Float32};

}  // namespace

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  if (low == DType::Float64 && high == DType::Complex64) return DType::Complex128;
  return high;
}

DType default_dtype(Category category) {
  const DType floating = default_floating.load(std::memory_order_relaxed);
  if (category == Category::Complex) return promote_types(floating, DType::Complex64);
  if (category == Category::Floating) return floating;
  return category == Category::Bool ? DType::Bool : DType::Int64;
}

void set_default_dtype(DType dtype) {
  const OpScope op("set_default_dtype");
  CRENEL_CHECK(is_floating(dtype), TypeError, "only a floating dtype can be the default, not ",
               dtype, ".");
  default_floating = dtype;
}

const char* name(DType dtype) {
  constexpr std::array<const char*, kDTypeCount> kNames{
      "bool",    "uint8",    "int8",    "int16",   "int32",     "int64",
      "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames[static_cast<int>(dtype)];
}

void describe(std::string& text, DType dtype) { text += name(dtype); }

}  // namespace crenel
