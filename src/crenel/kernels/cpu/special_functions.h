#pragma once

#include <complex>

// Functions of one element that the standard library lacks.
namespace crenel::cpu {

using Complex = std::complex<double>;

Complex complex_expm1(Complex z);
Complex complex_log1p(Complex z);
Complex complex_logaddexp(Complex a, Complex b);

double erfinv(double y);

/// Unlike `std::lgamma` it writes to no global, so threads may share it.
double log_gamma(double x);
double digamma(double x);

/// The nth derivative of `digamma`, for a whole n >= 1.
double polygamma(double n, double x);

}  // namespace crenel::cpu
