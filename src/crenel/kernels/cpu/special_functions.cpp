#include "crenel/kernels/cpu/special_functions.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace crenel::cpu {
namespace {

using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// B(2), B(4), ... B(18).
constexpr std::array kBernoulli{1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                                -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// From here on, series in 1 / x with those coefficients are exact in a double.
constexpr double kAsymptotic = 10;

/// n! times the sum over k >= 0 of (x + k)^-(n + 1), for x > 0.
double scaled_hurwitz_zeta(double n, double x) {
  if (std::isinf(x)) return 0;
  const double s = n + 1;
  // Terms are taken relative to the first, so that none overflows before the result does.
  double sum = 0;
  double term = 1;
  double k = 0;
  for (; x + k < s + kAsymptotic && term > 1e-18; term = std::pow(x / (x + ++k), s)) sum += term;

  // The rest by Euler and Maclaurin's formula, unless it is too small to matter.
  if (const double w = x + k; term > 1e-18) {
    double rest = w / n + 0.5;
    double factor = s / (2 * w);
    double order = 2;
    for (const double bernoulli : kBernoulli) {
      rest += bernoulli * factor;
      factor *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2)) / w / w;
      order += 2;
    }
    sum += term * rest;
  }
  const double factorial = std::tgamma(s);
  const double power = std::pow(x, -n);
  if (std::isfinite(factorial) && std::isnormal(power)) return factorial * power * (sum / x);
  return std::exp(log_gamma(s) - s * std::log(x) + std::log(sum));
}

}  // namespace

Complex complex_expm1(Complex z) {
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex complex_log1p(Complex z) {
  if (!(std::norm(z) < 0.25)) return std::log(z + 1.0);
  const double x = z.real();
  const double y = z.imag();
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

Complex complex_logaddexp(Complex a, Complex b) {
  if (a.real() < b.real()) std::swap(a, b);
  if (b.real() == -kInfinity) return a;
  if (b.real() == kInfinity) return std::log(std::exp(a) + std::exp(b));
  return a + complex_log1p(std::exp(b - a));
}

double erfinv(double y) {
  const double target = std::abs(y);
  if (!(target < 1)) return target == 1 ? y * kInfinity : kNaN;
  // Winitzki's estimate has two or three digits, and each of Halley's steps about triples them.
  constexpr double kShape = 0.147;
  const double log_width = std::log1p(-target * target);
  const double middle = 2 / (pi * kShape) + log_width / 2;
  double x = std::sqrt(std::sqrt(middle * middle - log_width / kShape) - middle);
  if (target < 1e-4) x = target / (2 * std::numbers::inv_sqrtpi);
  for (int i = 0; i < 4; ++i) {
    const double excess = target < 0.5 ? std::erf(x) - target : (1 - target) - std::erfc(x);
    const double step = excess / (2 * std::numbers::inv_sqrtpi * std::exp(-x * x) + x * excess);
    x -= step;
    if (std::abs(step) < 5e-7) break;
  }
  return std::copysign(x, y);
}

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double past_pole = x - std::round(x);
    return past_pole == 0 ? kNaN : digamma(1 - x) - pi / std::tan(pi * past_pole);
  }
  double skipped = 0;
  for (; x < kAsymptotic; ++x) skipped += 1 / x;
  const double z = 1 / (x * x);
  double series = 0;
  for (size_t k = kBernoulli.size(); k > 0; --k) {
    series = (series + kBernoulli[k - 1] / static_cast<double>(2 * k)) * z;
  }
  return std::log(x) - 0.5 / x - series - skipped;
}

double polygamma(double n, double x) {
  const double sign = std::fmod(n, 2) == 1 ? 1 : -1;
  if (std::isnan(x) || x == -kInfinity) return kNaN;
  if (x > 0) return sign * scaled_hurwitz_zeta(n, x);
  if (x == std::floor(x)) return sign * kInfinity;
  // The series has a term for each pole, which is an integer <= 0: those to the left of x, and all
  // the integers to its right but the positive ones.
  const double to_the_left = scaled_hurwitz_zeta(n, x - std::floor(x));
  const double to_the_right = scaled_hurwitz_zeta(n, std::ceil(x) - x);
  return sign * to_the_left + to_the_right - scaled_hurwitz_zeta(n, 1 - x);
}

}  // namespace crenel::cpu
