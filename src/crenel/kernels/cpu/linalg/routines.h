#pragma once

#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <tuple>
#include <vector>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>
#include <lapacke.h>

#include "crenel/core/dtype.h"
#include "crenel/core/error.h"
#include "crenel/kernels/cpu/linalg/openblas.h"

// Calling LAPACKE and CBLAS from code that is a template over the element type T.
namespace crenel::cpu::linalg {

template <class T>
using Real = decltype(std::abs(T()));
template <class T>
inline constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

/// The place of T among LAPACK's s, d, c and z.
template <class T>
inline constexpr int kPrecision = (kIsComplex<T> ? 2 : 0) + (sizeof(Real<T>) == 8 ? 1 : 0);

#define CRENEL_ROUTINE(s, d, c, z)                                                            \
  [] {                                                                                        \
    using Types = std::tuple<decltype(&s), decltype(&d), decltype(&c), decltype(&z)>;         \
    static const auto routine = reinterpret_cast<std::tuple_element_t<kPrecision<T>, Types>>( \
        find_routine(std::array{#s, #d, #c, #z}[kPrecision<T>]));                             \
    return routine;                                                                           \
  }()

// Only LAPACKE's `_work` functions are used: the others print when they run out of memory.
#define CRENEL_LAPACK_PAIR(real, complex)                                                   \
  CRENEL_ROUTINE(LAPACKE_s##real##_work, LAPACKE_d##real##_work, LAPACKE_c##complex##_work, \
                 LAPACKE_z##complex##_work)
#define CRENEL_LAPACK(name) CRENEL_LAPACK_PAIR(name, name)
#define CRENEL_BLAS(name) CRENEL_ROUTINE(cblas_s##name, cblas_d##name, cblas_c##name, cblas_z##name)

/// A scalar as CBLAS takes it.
template <class T>
auto blas_scalar(const T& value) {
  if constexpr (kIsComplex<T>) {
    return &value;
  } else {
    return value;
  }
}

/// Calls `body` with a zero of the element type.
template <class Body>
void dispatch(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Float32: return body(0.0F);
    case DType::Float64: return body(0.0);
    case DType::Complex64: return body(std::complex<float>());
    default: return body(std::complex<double>());
  }
}

/// A size, or the length of a workspace, as LAPACK takes it.
inline int to_lapack(double count) {
  CRENEL_CHECK(count <= std::numeric_limits<int>::max(), RuntimeError,
               "the matrices are too large: LAPACK counts in 32 bits, and would have to count to ",
               count, ". Split the problem.");
  return static_cast<int>(count);
}

/// Scratch memory for a routine that says how much it wants when it is given a length of -1.
template <class T>
class Workspace {
 public:
  /// Returns the result of `routine(work, length)`. Every call must have the same sizes.
  template <class Routine>
  int run(const Routine& routine) {
    if (work_.empty()) {
      T wanted{};
      routine(&wanted, -1);
      work_.resize(length_of(wanted));
    }
    return routine(work_.data(), static_cast<int>(work_.size()));
  }

  /// The answer to a query may have been rounded down to a float.
  static int length_of(T wanted) { return to_lapack(std::real(wanted) * (1 + 0x1p-22) + 1); }

 private:
  std::vector<T> work_;
};

}  // namespace crenel::cpu::linalg
