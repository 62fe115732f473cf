#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "crenel/core/dtype.h"

namespace crenel {

/// A number as Python has them: bool, 64-bit integer, double or complex.
class Scalar {
 public:
  Scalar(bool value) : Scalar(Category::Bool, value ? 1 : 0) {}
  template <std::integral T>
  Scalar(T value) : Scalar(Category::Integer, static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Scalar(T value) : category_(Category::Floating), real_(value) {}
  template <class T>
  Scalar(T* pointer) = delete;

  static Scalar complex(double real, double imag) {
    Scalar result(real);
    result.category_ = Category::Complex;
    result.imag_ = imag;
    return result;
  }

  Category category() const { return category_; }
  bool is_exact() const { return category_ <= Category::Integer; }
  double real() const { return real_; }
  double imag() const { return imag_; }

  /// Rounds toward zero; raises if the value is not finite or does not fit.
  int64_t to_int() const;

  /// Whether converting to `dtype` keeps the value, but for rounding.
  bool fits(DType dtype) const;

  bool operator==(double number) const { return real_ == number && imag_ == 0; }
  Scalar operator-() const;

 private:
  Scalar(Category category, int64_t value)
      : category_(category), integer_(value), real_(static_cast<double>(value)) {}

  Category category_;
  int64_t integer_ = 0;
  double real_ = 0;
  double imag_ = 0;
};

void describe(std::string& text, const Scalar& scalar);

}  // namespace crenel
