#pragma once

#include "crenel/core/array.h"

namespace crenel {

/// LAPACK's least-squares methods: QR, pivoted QR, and two ways to the SVD.
enum class LstsqDriver : uint8_t { gels, gelsy, gelsd, gelss };

/// The `info` of a matrix that was left alone because it holds NaN or inf.
inline constexpr int32_t kNotFinite = -1;

/// Each kernel works on a batch of float32, float64 or complex matrices. All its arrays have the
/// same leading dims, left out below, and K is min(M, N). Inputs have any strides. Outputs have no
/// gaps, and their matrices are column-major. `info` is int32: 0 where all went well, and otherwise
/// LAPACK's code, in which case the other outputs mean nothing.
struct LinalgKernels {
  /// [N, N] to its packed LU factors and int32 pivots [N]. `info` counts from 1 to a zero pivot,
  /// and the factors are valid even then. One NaN makes them all NaN.
  void (*lu)(const Array& a, const Array& factors, const Array& pivots, const Array& info);

  /// A^-1 B, or A^-H B, from the factors of A.
  void (*lu_solve)(const Array& factors, const Array& pivots, const Array& b, bool adjoint,
                   const Array& out);
  void (*determinant)(const Array& factors, const Array& pivots, const Array& out);
  void (*log_determinant)(const Array& factors, const Array& pivots, const Array& sign,
                          const Array& log_magnitude);

  /// det(A) A^-1, which a singular matrix has too.
  void (*adjugate)(const Array& factors, const Array& pivots, const Array& out);

  /// A^-1 B. It reads one triangle of A, and with `unit` not the diagonal.
  void (*triangular_solve)(const Array& a, const Array& b, bool upper, bool unit, const Array& out);

  /// From the lower triangle. `info` is the order of the first minor that is not positive.
  void (*cholesky)(const Array& a, const Array& lower, const Array& info);

  /// [M, N] to `q`, which is [M, K], [M, M] or absent, and `r` [K, N].
  void (*qr)(const Array& a, const Array& q, const Array& r);

  /// From the lower triangle. The real `values` [N] ascend; `vectors` may be absent.
  void (*eigh)(const Array& a, const Array& values, const Array& vectors, const Array& info);

  /// The real `values` [K] descend. `u` and `vh` are [M, K] and [K, N], or square, or absent.
  void (*svd)(const Array& a, const Array& u, const Array& values, const Array& vh,
              const Array& info);

  /// [M, N] and [M, R] to the `solution` [N, R]. gels leaves the int64 `rank` at K, and only gelsd
  /// and gelss write the singular `values` [K].
  void (*least_squares)(const Array& a, const Array& b, LstsqDriver driver, double rcond,
                        const Array& solution, const Array& rank, const Array& values,
                        const Array& info);
};

}  // namespace crenel
