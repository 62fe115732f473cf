#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include "crenel/core/error.h"
#include "crenel/ops/operand.h"

/// Linear algebra on the last two dims, broadcast over the others. Whatever factorises takes
/// float32, float64 and complex tensors, and may give column-major matrices. What iterates (`eigh`,
/// `svd`, `lstsq` and the ops built on them) raises `LinAlgError` for NaN and inf.
///
/// Note [Derivatives of factorisations]
///
/// An op that reads one triangle of a Hermitian matrix is differentiated among Hermitian matrices:
/// only the Hermitian part of a tangent or a gradient counts. What a factorisation
/// leaves free is held still: the phases of complex vectors, and the choice of the extra columns
/// of a square Q, U or V. So derivatives are right for whatever does not depend on that choice.
/// Vectors have no derivative where their values are equal.
namespace crenel::linalg {

/// The numbers, not the shapes, are at fault: a singular matrix, for one.
class LinAlgError : public Error {
 public:
  explicit LinAlgError(const std::string& message) : Error(ErrorKind::RuntimeError, message) {}
};

/// The conjugate transpose: a view of a real tensor, and a copy of a complex one.
Tensor adjoint(const Tensor& input);
Tensor cross(const Tensor& input, const Tensor& other, int64_t dim = -1);
Tensor matrix_power(const Tensor& a, int64_t n);

/// X with A X = B, or X A = B. A `b` with one dim, or shaped like a column of `a`, holds vectors.
Tensor solve(const Tensor& a, const Tensor& b, bool left = true);
Tensor inv(const Tensor& a);

/// Reads one triangle of `a`. A zero on the diagonal gives inf or NaN.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                        bool unitriangular = false);

struct TriangularSolution {
  Tensor solution;
  Tensor cloned_coefficient;
};
TriangularSolution triangular_solve(const Tensor& b, const Tensor& a, bool upper = true,
                                    bool transpose = false, bool unitriangular = false);

struct CholeskyResult {
  Tensor factor;

  /// int32: 0, or the order of the first leading minor that is not positive.
  Tensor info;
};
CholeskyResult cholesky_ex(const Tensor& a, bool upper = false, bool check_errors = false);
Tensor cholesky(const Tensor& a, bool upper = false);

// A^-1 B and A^-1, from A's Cholesky factor.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);

/// Its derivatives of every order are right at singular matrices too. The first two take time
/// n^3, and each further one n times as much.
Tensor det(const Tensor& a);

struct SignAndLog {
  Tensor sign;
  Tensor logabsdet;
};
SignAndLog slogdet(const Tensor& a);

/// NaN where a real determinant is negative.
Tensor logdet(const Tensor& a);

struct QrResult {
  Tensor q;
  Tensor r;
};

/// `mode` is "reduced", "complete", or "r" for an empty Q. The derivative needs the first
/// min(m, n) columns to be independent.
QrResult qr(const Tensor& a, std::string_view mode = "reduced");

struct EighResult {
  Tensor eigenvalues;
  Tensor eigenvectors;
};

/// The values ascend. `uplo` is "L" or "U", for the triangle that is read.
EighResult eigh(const Tensor& a, std::string_view uplo = "L");
Tensor eigvalsh(const Tensor& a, std::string_view uplo = "L");

struct SvdResult {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// The values descend.
SvdResult svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);

/// Singular values up to max(atol, rtol * the largest) count as zero, in the derivative too, which
/// is that among matrices of the same rank. `rtol` defaults to max(m, n) times the dtype's
/// epsilon, or to 0 where `atol` is positive.
Tensor pinv(const Tensor& a, const Operand& atol = {}, const Operand& rtol = {},
            bool hermitian = false);

/// What the driver does not give is empty.
struct LstsqResult {
  Tensor solution;

  /// Squared, for tall matrices that all have full rank. Not from "gelsy".
  Tensor residuals;
  Tensor rank;
  Tensor singular_values;
};

/// `pinv(a, {}, rcond) @ b`. `driver` is "gelsy" (the default), "gelsd", "gelss", or "gels", which
/// needs full rank.
LstsqResult lstsq(const Tensor& a, const Tensor& b, std::optional<double> rcond = {},
                  std::optional<std::string_view> driver = {});

/// For a matrix: "fro", "nuc", or 1, 2 or infinity with either sign.
using NormOrder = std::variant<double, std::string_view>;

Tensor matrix_norm(const Tensor& a, const NormOrder& ord = "fro", const Dims& dims = {-2, -1},
                   bool keepdim = false, std::optional<DType> dtype = {});

/// `vector_norm` over one dim and `matrix_norm` over two. With neither `ord` nor `dims`, the
/// 2-norm of all elements.
Tensor norm(const Tensor& a, const std::optional<NormOrder>& ord = {},
            const std::optional<Dims>& dims = {}, bool keepdim = false,
            std::optional<DType> dtype = {});

}  // namespace crenel::linalg
