#include <numeric>
#include <utility>

#include "crenel/kernels/cpu/linalg/kernels.h"
#include "crenel/kernels/cpu/linalg/matrices.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/parallel.h"

// Triangular factorisations, and what is computed from their factors.
namespace crenel::cpu::linalg {
namespace {

/// Has the range for a long product whose end is in range but whose middle is not.
template <class T>
using Wide = std::conditional_t<kIsComplex<T>, std::complex<long double>, long double>;

int permutation_sign(const int* pivots, int size) {
  int sign = 1;
  for (int i = 0; i < size; ++i) sign = pivots[i] == i + 1 ? sign : -sign;
  return sign;
}

/// Calls `body(index, diagonal element i, sign of the permutation)` for each factorisation.
template <class T, class Body>
void for_diagonals(const Array& factors, const Array& pivots, const Body& body) {
  const Extent a(factors);
  const Array swaps = as_rows(pivots, DType::Int32);
  const int64_t step = factors.stride(-2) + factors.stride(-1);
  parallel_for(a.count, 1 + 4096 / a.pitch(), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const T* matrix = entry<T>(factors, 2, index);
      body(
          index, [&](int i) { return matrix[i * step]; },
          permutation_sign(entry<int>(swaps, 1, index), a.rows));
    }
  });
}

/// Overwrites an upper triangle with its adjugate, and returns its determinant. It never divides:
///   adj [A B] = [det(D) adj(A)   -adj(A) B adj(D)]
///       [0 D]   [0                det(A) adj(D)  ]
template <class T>
T triangle_to_adjugate(T* upper, int size, int pitch) {
  if (size == 1) return std::exchange(*upper, T{1});
  const int top = size / 2;
  const int bottom = size - top;
  T* const corner = upper + int64_t{top} * pitch;
  T* const last = corner + top;
  const T first_determinant = triangle_to_adjugate(upper, top, pitch);
  const T last_determinant = triangle_to_adjugate(last, bottom, pitch);
  const auto trmm = CRENEL_BLAS(trmm);
  const auto multiply = [&](CBLAS_SIDE side, const T& sign, const T* triangle) {
    trmm(CblasColMajor, side, CblasUpper, CblasNoTrans, CblasNonUnit, top, bottom,
         blas_scalar(sign), triangle, pitch, corner, pitch);
  };
  multiply(CblasLeft, T{-1}, upper);
  multiply(CblasRight, T{1}, last);
  const auto scale = [&](T* triangle, int64_t order, T factor) {
    for (int64_t j = 0; j < order; ++j) {
      for (int64_t i = 0; i <= j; ++i) triangle[i + j * pitch] *= factor;
    }
  };
  scale(upper, top, last_determinant);
  scale(last, bottom, first_determinant);
  return first_determinant * last_determinant;
}

/// P A = L U gives adj(A) = det(P) adj(U) L^-1 P.
template <class T>
void factors_to_adjugate(const T* factors, const int* pivots, int size, T* out) {
  const auto column = [&](int64_t j) { return out + j * size; };
  for (int64_t j = 0; j < size; ++j) {
    std::fill(std::copy_n(factors + j * size, j + 1, column(j)), column(j + 1), T{0});
  }
  triangle_to_adjugate(out, size, size);
  const T sign = static_cast<Real<T>>(permutation_sign(pivots, size));
  const auto trsm = CRENEL_BLAS(trsm);
  trsm(CblasColMajor, CblasRight, CblasLower, CblasNoTrans, CblasUnit, size, size,
       blas_scalar(sign), factors, size, out, size);
  for (int j = size - 1; j >= 0; --j) {
    if (pivots[j] != j + 1) std::swap_ranges(column(j), column(j + 1), column(pivots[j] - 1));
  }
}

}  // namespace

void lu(const Array& input, const Array& factors, const Array& pivots, const Array& info) {
  const Extent a(input);
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, a.flops(), [&](int64_t begin, int64_t end) {
      const auto getrf = CRENEL_LAPACK(getrf);
      for (int64_t index = begin; index < end; ++index) {
        T* matrix = factors.data<T>() + index * a.elements();
        int* swaps = pivots.data<int>() + index * a.rows;
        load(input, index, matrix, a.rows);
        // The search for a pivot may pass over a NaN, and then report a singular matrix.
        if (std::any_of(matrix, matrix + a.elements(), is_nan<T>)) {
          std::fill_n(matrix, a.elements(), std::numeric_limits<Real<T>>::quiet_NaN());
          std::iota(swaps, swaps + a.rows, 1);
          info.data<int>()[index] = 0;
        } else {
          info.data<int>()[index] =
              getrf(LAPACK_COL_MAJOR, a.rows, a.rows, matrix, a.pitch(), swaps);
        }
      }
    });
  });
}

void lu_solve(const Array& factors, const Array& pivots, const Array& b, bool adjoint,
              const Array& out) {
  if (out.numel() == 0) return;
  const Extent x(out);
  const Array swaps = as_rows(pivots, DType::Int32);
  dispatch(out.dtype(), [&]<class T>(T) {
    const char operation = !adjoint ? 'N' : kIsComplex<T> ? 'C' : 'T';
    for_matrices(x.count, 2.0 * x.rows * x.elements(), [&](int64_t begin, int64_t end) {
      const auto getrs = CRENEL_LAPACK(getrs);
      Reader<T> matrices(factors);
      for (int64_t index = begin; index < end; ++index) {
        T* solution = out.data<T>() + index * x.elements();
        load(b, index, solution, x.rows);
        getrs(LAPACK_COL_MAJOR, operation, x.rows, x.columns, matrices[index], x.rows,
              entry<int>(swaps, 1, index), solution, x.rows);
      }
    });
  });
}

void determinant(const Array& factors, const Array& pivots, const Array& out) {
  const int64_t size = factors.size(-1);
  dispatch(factors.dtype(), [&]<class T>(T) {
    for_diagonals<T>(factors, pivots, [&](int64_t index, const auto& diagonal, int sign) {
      Wide<T> product = sign;
      for (int i = 0; i < size; ++i) product *= Wide<T>(diagonal(i));
      out.data<T>()[index] = static_cast<T>(product);
    });
  });
}

void log_determinant(const Array& factors, const Array& pivots, const Array& sign,
                     const Array& log_magnitude) {
  const int64_t size = factors.size(-1);
  dispatch(factors.dtype(), [&]<class T>(T) {
    using Double = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;
    for_diagonals<T>(factors, pivots, [&](int64_t index, const auto& diagonal, int parity) {
      Double direction = parity;
      double total = 0;
      for (int i = 0; i < size; ++i) {
        const Double pivot = diagonal(i);
        const double magnitude = std::abs(pivot);
        total += std::log(magnitude);
        if constexpr (kIsComplex<T>) {
          direction *= magnitude == 0 ? 0 : pivot / magnitude;
        } else {
          direction *= magnitude > 0 ? std::copysign(1.0, pivot) : magnitude;
        }
      }
      sign.data<T>()[index] = direction == 0.0 ? T{0} : static_cast<T>(direction);
      log_magnitude.data<Real<T>>()[index] = static_cast<Real<T>>(total);
    });
  });
}

void adjugate(const Array& factors, const Array& pivots, const Array& out) {
  if (out.numel() == 0) return;
  const Extent a(out);
  const Array swaps = as_rows(pivots, DType::Int32);
  dispatch(out.dtype(), [&]<class T>(T) {
    for_matrices(a.count, a.flops(), [&](int64_t begin, int64_t end) {
      Reader<T> matrices(factors);
      for (int64_t index = begin; index < end; ++index) {
        factors_to_adjugate(matrices[index], entry<int>(swaps, 1, index), a.rows,
                            out.data<T>() + index * a.elements());
      }
    });
  });
}

void triangular_solve(const Array& a, const Array& b, bool upper, bool unit, const Array& out) {
  if (out.numel() == 0) return;
  const Extent x(out);
  // A row-major matrix is read where it lies, as the transpose of a column-major one.
  const bool flipped = a.stride(-1) == 1;
  const Array stored = flipped ? a.transpose(a.dim() - 2, a.dim() - 1) : a;
  dispatch(out.dtype(), [&]<class T>(T) {
    for_matrices(x.count, 1.0 * x.rows * x.elements(), [&](int64_t begin, int64_t end) {
      const auto trsm = CRENEL_BLAS(trsm);
      const T one = 1;
      Reader<T> matrices(stored);
      for (int64_t index = begin; index < end; ++index) {
        T* solution = out.data<T>() + index * x.elements();
        load(b, index, solution, x.rows);
        trsm(CblasColMajor, CblasLeft, upper != flipped ? CblasUpper : CblasLower,
             flipped ? CblasTrans : CblasNoTrans, unit ? CblasUnit : CblasNonUnit, x.rows,
             x.columns, blas_scalar(one), matrices[index], x.rows, solution, x.rows);
      }
    });
  });
}

void cholesky(const Array& input, const Array& lower, const Array& info) {
  const Extent a(input);
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, a.flops() / 3, [&](int64_t begin, int64_t end) {
      const auto potrf = CRENEL_LAPACK(potrf);
      for (int64_t index = begin; index < end; ++index) {
        T* matrix = lower.data<T>() + index * a.elements();
        load(input, index, matrix, a.rows);
        int failure = potrf(LAPACK_COL_MAJOR, 'L', a.rows, matrix, a.pitch());
        // OpenBLAS takes NaN for a positive pivot.
        for (int i = 0; i < a.rows && failure == 0; ++i) {
          if (is_nan(matrix[i * (int64_t{a.rows} + 1)])) failure = i + 1;
        }
        zero_above_diagonal(matrix, a.rows);
        info.data<int>()[index] = failure;
      }
    });
  });
}

}  // namespace crenel::cpu::linalg
