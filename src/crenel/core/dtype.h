#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace crenel {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};
inline constexpr int kDTypeCount = 12;

/// A value converts without loss of meaning to its own category or a later one.
enum class Category : uint8_t { Bool, Integer, Floating, Complex };

constexpr Category category(DType dtype) {
  if (dtype == DType::Bool) return Category::Bool;
  if (dtype <= DType::Int64) return Category::Integer;
  return dtype <= DType::Float64 ? Category::Floating : Category::Complex;
}

constexpr bool is_integer(DType dtype) { return category(dtype) == Category::Integer; }
constexpr bool is_floating(DType dtype) { return category(dtype) == Category::Floating; }
constexpr bool is_complex(DType dtype) { return category(dtype) == Category::Complex; }
constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

/// Floating or complex: the dtypes that have derivatives.
constexpr bool is_inexact(DType dtype) { return dtype >= DType::Float16; }

inline constexpr std::array<int64_t, kDTypeCount> kItemSizes{1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
constexpr int64_t itemsize(DType dtype) { return kItemSizes[static_cast<int>(dtype)]; }

/// The dtype of a complex number's parts; any other dtype itself.
constexpr DType real_dtype(DType dtype) {
  if (dtype == DType::Complex64) return DType::Float32;
  return dtype == DType::Complex128 ? DType::Float64 : dtype;
}

/// The dtype that arithmetic is done in: int64, float32, float64 or complex128.
constexpr DType compute_dtype(DType dtype) {
  if (!is_inexact(dtype)) return DType::Int64;
  if (is_complex(dtype)) return DType::Complex128;
  return dtype == DType::Float64 ? DType::Float64 : DType::Float32;
}

/// float32 for a half dtype, and any other itself: where a chain of ops keeps its intermediates.
constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

/// Whether a result may be stored in a destination, as by an in-place op or `out=`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

/// The smallest dtype that holds both, by PyTorch's table.
DType promote_types(DType a, DType b);

/// The dtype of a Python number of this category, and of a factory's result.
DType default_dtype(Category category = Category::Floating);

/// Takes a floating dtype, for the whole process. The default complex dtype follows it.
void set_default_dtype(DType dtype);

/// "float32" and so on.
const char* name(DType dtype);
void describe(std::string& text, DType dtype);

}  // namespace crenel
