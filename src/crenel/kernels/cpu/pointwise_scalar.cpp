// The formula of every pointwise op, one element at a time. A new op needs a line in `scalar_loop`,
// and one in pointwise_vector.cpp only if its speed matters.
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <type_traits>

#include "crenel/kernels/cpu/pointwise_loop.h"
#include "crenel/kernels/cpu/special_functions.h"

namespace crenel::cpu {
namespace {

/// What a formula is built for.
enum Domain : unsigned {
  kSigned = 1,
  kWrapping = 2,  // Integers as uint64, where overflow is defined.
  kReal = 4,
  kComplex = 8,
  kNonzeroDivisor = 16 | kSigned,
};

constexpr int32_t kGrain = 4096;

template <class T, class Formula, size_t... kInputs>
void run(const Block& block) {
  const int64_t columns = block.columns;
  const int64_t steps[] = {block.planes[kInputs + 1].column_stride...};
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.planes[0].row<T>(row);
    const T* inputs[] = {block.planes[kInputs + 1].row<T>(row)...};
    for (int64_t i = 0; i < columns; ++i) {
      out[i] = static_cast<T>(Formula()(inputs[kInputs][i * steps[kInputs]]...));
    }
  }
}

template <unsigned kDomain, size_t... kInputs, class Formula>
PointwiseLoop loop(DType compute, Formula /*formula*/) {
  if constexpr ((kDomain & (kSigned | kWrapping)) != 0) {
    using Integer = std::conditional_t<(kDomain & kSigned) != 0, int64_t, uint64_t>;
    constexpr bool kDivides = (kDomain & kNonzeroDivisor) == kNonzeroDivisor;
    if (compute == DType::Int64) return {run<Integer, Formula, kInputs...>, kGrain, kDivides};
  }
  if constexpr ((kDomain & kReal) != 0) {
    if (compute == DType::Float32) return {run<float, Formula, kInputs...>, kGrain};
    if (compute == DType::Float64) return {run<double, Formula, kInputs...>, kGrain};
  }
  if constexpr ((kDomain & kComplex) != 0) {
    if (compute == DType::Complex128) return {run<Complex, Formula, kInputs...>, kGrain};
  }
  return {};
}

int64_t negated(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

int64_t magnitude(int64_t x) { return x < 0 ? negated(x) : x; }
double magnitude(Complex z) { return std::abs(z); }

int64_t sign(int64_t x) { return (x > 0) - (x < 0); }
Complex sign(Complex z) { return z == 0.0 ? 0.0 : z / std::abs(z); }

template <class T>
T conjugate(T x) {
  return x;
}
Complex conjugate(Complex z) { return std::conj(z); }

template <class T>
bool is_true(T x) {
  return x != T{0};
}

template <class T>
T trunc_divide(T a, T b) {
  return std::trunc(a / b);
}
int64_t trunc_divide(int64_t a, int64_t b) { return b == -1 ? negated(a) : a / b; }

/// Not floor(a / b): that quotient may round up to an integer, as 1 / 0.1 does.
template <class T>
T floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T remainder = std::fmod(a, b);
  const T quotient = (a - remainder) / b - (remainder != 0 && (remainder < 0) != (b < 0) ? 1 : 0);
  if (quotient == 0) return std::copysign(T{0}, a / b);
  const T below = std::floor(quotient);
  return quotient - below > T{0.5} ? below + 1 : below;
}
int64_t floor_divide(int64_t a, int64_t b) {
  if (b == -1) return negated(a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Has the sign of `a`.
template <class T>
T truncated_remainder(T a, T b) {
  return std::fmod(a, b);
}
int64_t truncated_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

/// Has the sign of `b`.
template <class T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// In both, a negative count or one past the width shifts every bit out.
uint64_t shift_left(uint64_t bits, uint64_t count) { return count < 64 ? bits << count : 0; }
int64_t shift_right(int64_t bits, int64_t count) {
  return bits >> (count >= 0 && count < 64 ? count : 63);
}

template <class T>
T angle(T x) {
  if (std::isnan(x)) return x;
  return x < 0 ? std::numbers::pi_v<T> : 0;
}
double angle(Complex z) { return std::arg(z); }

bool is_infinite(Complex z) { return std::isinf(z.real()) || std::isinf(z.imag()); }
bool is_finite(Complex z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

template <class T>
T logarithm_base_2(T x) {
  return std::log2(x);
}
Complex logarithm_base_2(Complex z) { return std::log(z) / std::numbers::ln2; }

template <class T>
T power_of_2(T x) {
  return std::exp2(x);
}
Complex power_of_2(Complex z) { return std::exp(z * std::numbers::ln2); }

template <class T>
T power(T base, T exponent) {
  return is_true(exponent) ? std::pow(base, exponent) : T{1};
}
int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

/// Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
Complex interpolate(Complex a, Complex b, Complex weight) {
  return std::norm(weight) < 0.25 ? a + weight * (b - a) : b - (b - a) * (1.0 - weight);
}

}  // namespace

#define UNARY(name, domain, ...) \
  case PointwiseOp::name:        \
    return loop<domain, 0>(compute, [](auto x) { return __VA_ARGS__; })
#define BINARY(name, domain, ...) \
  case PointwiseOp::name:         \
    return loop<domain, 0, 1>(compute, [](auto a, auto b) { return __VA_ARGS__; })
#define TERNARY(name, domain, ...) \
  case PointwiseOp::name:          \
    return loop<domain, 0, 1, 2>(compute, [](auto a, auto b, auto c) { return __VA_ARGS__; })

// An op that lacks kReal here, or has no line, has a vector loop.
PointwiseLoop scalar_loop(PointwiseOp op, DType compute) {
  // clang-format off
  switch (op) {
    UNARY(neg, kWrapping | kComplex, -x);
    UNARY(abs, kSigned | kComplex, magnitude(x));
    case PointwiseOp::sign:
    UNARY(sgn, kSigned | kComplex, sign(x));
    UNARY(angle, kReal | kComplex, angle(x));
    UNARY(conj_physical, kSigned | kReal | kComplex, conjugate(x));
    UNARY(reciprocal, kComplex, 1.0 / x);
    UNARY(square, kWrapping | kComplex, x * x);
    UNARY(cube, kWrapping | kComplex, x * x * x);
    UNARY(inverse_square, kComplex, 1.0 / (x * x));
    UNARY(sqrt, kComplex, std::sqrt(x));
    UNARY(rsqrt, kComplex, 1.0 / std::sqrt(x));
    UNARY(exp, kComplex, std::exp(x));
    UNARY(exp2, kReal | kComplex, power_of_2(x));
    UNARY(expm1, kComplex, complex_expm1(x));
    UNARY(log, kComplex, std::log(x));
    UNARY(log2, kReal | kComplex, logarithm_base_2(x));
    UNARY(log10, kReal | kComplex, std::log10(x));
    UNARY(log1p, kComplex, complex_log1p(x));
    UNARY(sin, kComplex, std::sin(x));
    UNARY(cos, kComplex, std::cos(x));
    UNARY(tan, kComplex, std::tan(x));
    UNARY(sinh, kReal | kComplex, std::sinh(x));
    UNARY(cosh, kReal | kComplex, std::cosh(x));
    UNARY(tanh, kComplex, std::tanh(x));
    UNARY(asin, kComplex, std::asin(x));
    UNARY(acos, kComplex, std::acos(x));
    UNARY(atan, kComplex, std::atan(x));
    UNARY(asinh, kReal | kComplex, std::asinh(x));
    UNARY(acosh, kReal | kComplex, std::acosh(x));
    UNARY(atanh, kComplex, std::atanh(x));
    UNARY(sigmoid, kComplex, 1.0 / (1.0 + std::exp(-x)));
    UNARY(erfc, kReal, std::erfc(x));
    UNARY(erfinv, kReal, erfinv(x));
    UNARY(lgamma, kReal, log_gamma(x));
    UNARY(digamma, kReal, digamma(x));
    UNARY(relu, kSigned, x < 0 ? 0 : x);
    UNARY(isnan, kSigned | kComplex, x != x);
    UNARY(isinf, kSigned | kComplex, is_infinite(Complex(x)));
    UNARY(isfinite, kSigned | kComplex, is_finite(Complex(x)));
    UNARY(signbit, kSigned, x < 0);
    UNARY(logical_not, kSigned | kComplex, !is_true(x));
    UNARY(bitwise_not, kSigned, ~x);
    case PointwiseOp::ceil:
    case PointwiseOp::floor:
    case PointwiseOp::trunc:
    UNARY(round, kSigned, x);

    BINARY(add, kWrapping | kComplex, a + b);
    BINARY(sub, kWrapping | kComplex, a - b);
    BINARY(mul, kWrapping | kComplex, a * b);
    BINARY(true_divide, kComplex, a / b);
    BINARY(floor_divide, kNonzeroDivisor | kReal, floor_divide(a, b));
    BINARY(trunc_divide, kNonzeroDivisor | kReal, trunc_divide(a, b));
    BINARY(fmod, kNonzeroDivisor | kReal, truncated_remainder(a, b));
    BINARY(remainder, kNonzeroDivisor | kReal, floored_remainder(a, b));
    BINARY(hypot, kReal, std::hypot(a, b));
    BINARY(logaddexp, kComplex, complex_logaddexp(a, b));
    BINARY(polygamma, kReal, polygamma(b, a));
    BINARY(pow, kSigned | kReal | kComplex, power(a, b));
    BINARY(maximum, kSigned, a < b ? b : a);
    BINARY(minimum, kSigned, b < a ? b : a);
    BINARY(clamp_min, kSigned, a < b ? b : a);
    BINARY(clamp_max, kSigned, b < a ? b : a);
    BINARY(logical_and, kSigned | kComplex, is_true(a) && is_true(b));
    BINARY(logical_or, kSigned | kComplex, is_true(a) || is_true(b));
    BINARY(logical_xor, kSigned | kComplex, is_true(a) != is_true(b));
    BINARY(bitwise_and, kSigned, a & b);
    BINARY(bitwise_or, kSigned, a | b);
    BINARY(bitwise_xor, kSigned, a ^ b);
    BINARY(bitwise_left_shift, kWrapping, shift_left(a, b));
    BINARY(bitwise_right_shift, kSigned, shift_right(a, b));
    BINARY(eq, kSigned | kComplex, a == b);
    BINARY(ne, kSigned | kComplex, a != b);
    BINARY(lt, kSigned, a < b);
    BINARY(le, kSigned, a <= b);
    BINARY(gt, kSigned, a > b);
    BINARY(ge, kSigned, a >= b);
    BINARY(tanh_backward, kComplex, a * (1.0 - b * b));
    BINARY(sigmoid_backward, kComplex, a * b * (1.0 - b));

    TERNARY(add_scaled, kWrapping | kComplex, a + b * c);
    TERNARY(lerp, kComplex, interpolate(a, b, c));
    TERNARY(where, kSigned | kComplex, is_true(a) ? b : c);
    case PointwiseOp::hardtanh:
    TERNARY(clamp, kSigned, std::min(std::max(a, b), c));
    default: return {};
  }
  // clang-format on
}

}  // namespace crenel::cpu
