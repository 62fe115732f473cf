#include "crenel/ops/conversion.h"
#include "crenel/ops/diagonal.h"
#include "crenel/ops/linalg/jagged.h"
#include "crenel/ops/linalg/matrices.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/statistics.h"

namespace crenel::linalg {
namespace {

/// T^-1 M T^-H for a triangular T.
Tensor sandwiched(const Tensor& triangle, bool upper, const Tensor& middle) {
  return solve_triangular(adjoint(triangle), solve_triangular(triangle, middle, upper), !upper,
                          /*left=*/false);
}

/// A to (L or L^H, info).
struct Cholesky final : MatrixPrimitive {
  explicit Cholesky(bool upper) : upper(upper) {}
  const char* name() const override { return "cholesky"; }
  Reads reads(Mask /*needed*/) const override { return {.outputs = bit(0)}; }

  // The lower factor of A^T is the transpose of A's upper one.
  Array as_lower(const Array& a) const { return upper ? a.transpose(a.dim() - 2, a.dim() - 1) : a; }
  Tensor as_lower(const Tensor& a) const { return upper ? adjoint(a) : a; }

  Arrays infer(ArrayInputs in) const override {
    const int64_t n = in[0].size(-1);
    return {as_lower(output(in[0], {n, n}, in[0].dtype())), output(in[0], {}, DType::Int32)};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.linalg->cholesky(as_lower(in[0]), as_lower(out[0]), out[1]);
  }

  // L^-1 dA L^-H is the sum of the lower triangle L^-1 dL and its adjoint.
  Tensors jvp(const Tensors& /*in*/, const Tensors& out, const Tensors& tangents) const override {
    const Tensor lower = as_lower(out[0]);
    return {
        as_lower(matmul(lower, lower_half(sandwiched(lower, false, hermitian_part(tangents[0])))))};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const Tensor flipped = upper ? saved.output(0) : adjoint(saved.output(0));
    const Tensor pulled = matmul(flipped, as_lower(cotangents[0]));
    // As in PyTorch, the diagonal keeps an imaginary part, which no Hermitian tangent sees.
    return {sandwiched(flipped, true, 0.5 * (tril(pulled) + adjoint(tril(pulled, -1))))};
  }

  bool upper;
};

}  // namespace

CholeskyResult cholesky_ex(const Tensor& a, bool upper, bool check_errors) {
  const OpScope op("cholesky_ex");
  if (a.is_jagged()) {
    const Tensors all = lift_matrices(a, "mn,", [&](const Tensor& x) {
      const auto [factor, info] = cholesky_ex(x, upper, check_errors);
      return Tensors{factor, info};
    });
    return {all[0], all[1]};
  }
  check_factorable_square("the input", a);
  const Tensors out = crenel::apply(make_ref<Cholesky>(upper), {a});
  if (check_errors) {
    check_info(out[1], [](int32_t order) {
      return concat("the matrix is not positive-definite: its leading minor of order ", order,
                    " is not positive. Add a little to its diagonal.");
    });
  }
  return {out[0], out[1]};
}

Tensor cholesky(const Tensor& a, bool upper) {
  const OpScope op("cholesky");
  return cholesky_ex(a, upper, /*check_errors=*/true).factor;
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  const OpScope op("cholesky_solve");
  if (factor.is_jagged() || b.is_jagged()) {
    return lift_matrices(factor, b, "pq", [&](const Tensor& x, const Tensor& y) {
      return Tensors{cholesky_solve(y, x, upper)};
    })[0];
  }
  check_factorable_square("the factor", factor);
  const Tensor other = adjoint(factor);
  const Tensor halfway = solve_triangular(upper ? other : factor, b, /*upper=*/false);
  return solve_triangular(upper ? factor : other, halfway, /*upper=*/true);
}

Tensor cholesky_inverse(const Tensor& factor, bool upper) {
  const OpScope op("cholesky_inverse");
  if (factor.is_jagged()) {
    return lift_matrices(factor, "mn",
                         [&](const Tensor& x) { return Tensors{cholesky_inverse(x, upper)}; })[0];
  }
  check_factorable_square("the factor", factor);
  check_info(to(any(eq(diagonals(factor), 0), Dims{-1}), DType::Int32), [](int32_t /*code*/) {
    return std::string("the matrix is singular: its factor has a zero on the diagonal.");
  });
  const Tensor inverse = solve_triangular(factor, identities_like(factor), upper);
  return upper ? matmul(inverse, adjoint(inverse)) : matmul(adjoint(inverse), inverse);
}

}  // namespace crenel::linalg
