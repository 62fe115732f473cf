#include "crenel/core/scalar.h"

#include <cmath>

#include "crenel/core/error.h"
#include "crenel/core/limits.h"

namespace crenel {

int64_t Scalar::to_int() const {
  if (is_exact()) return integer_;
  CRENEL_CHECK(fits(DType::Int64), RuntimeError, "the value ", *this, " does not fit in int64.");
  return static_cast<int64_t>(real_);
}

bool Scalar::fits(DType dtype) const {
  if (dtype == DType::Bool) return true;
  if (imag_ != 0 && !is_complex(dtype)) return false;
  if (is_inexact(dtype)) {
    const double largest = float_limits(dtype).max;
    const auto in_range = [&](double x) { return !std::isfinite(x) || std::abs(x) <= largest; };
    return in_range(real_) && in_range(imag_);
  }
  if (is_exact() && dtype == DType::Int64) return true;
  // As in PyTorch, a negative integer may wrap into uint8.
  if (dtype == DType::UInt8) return real_ <= 255 && real_ >= (is_exact() ? -255 : 0);
  const double bound = std::ldexp(1.0, static_cast<int>(8 * itemsize(dtype) - 1));
  return real_ >= -bound && real_ < bound;
}

Scalar Scalar::operator-() const {
  if (is_exact()) return {static_cast<int64_t>(0 - static_cast<uint64_t>(integer_))};
  return category_ == Category::Complex ? complex(-real_, -imag_) : Scalar(-real_);
}

void describe(std::string& text, const Scalar& scalar) {
  switch (scalar.category()) {
    case Category::Bool: text += scalar == 0 ? "False" : "True"; break;
    case Category::Integer: describe(text, scalar.to_int()); break;
    case Category::Floating: describe(text, scalar.real()); break;
    case Category::Complex:
      text += concat("(", scalar.real(), scalar.imag() < 0 ? "" : "+", scalar.imag(), "j)");
  }
}

}  // namespace crenel
