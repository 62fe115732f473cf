#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/join.h"
#include "crenel/ops/linalg/jagged.h"
#include "crenel/ops/linalg/matrices.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/slicing.h"

namespace crenel::linalg {

Tensor cross(const Tensor& input, const Tensor& other, int64_t dim) {
  const OpScope op("cross");

  check_same_dtype("other", other, input);
  CRENEL_CHECK(input.dtype() != DType::Bool, RuntimeError,
               "bool tensors have no cross product. Convert them with float().");
  CRENEL_CHECK(input.dim() == other.dim(), RuntimeError, "the shapes ", input.shape(), " and ",
               other.shape(), " must have the same number of dims.");
  dim = wrap_dim(dim, input.dim());
  CRENEL_CHECK(dim > 0 || !(input.is_jagged() || other.is_jagged()), RuntimeError,
               "the vectors cannot lie across the components of a jagged tensor.");
  CRENEL_CHECK(input.dim() > 0 && input.size(dim) == 3 && other.size(dim) == 3, RuntimeError,
               "the shapes ", input.shape(), " and ", other.shape(), " must have size 3 in dim ",
               dim, ".");
  const Tensors a = unbind(to(input, widened(input.dtype())), dim);
  const Tensors b = unbind(to(other, widened(other.dtype())), dim);
  const auto minor = [&](int64_t i, int64_t j) { return a[i] * b[j] - a[j] * b[i]; };
  return to(stack({minor(1, 2), minor(2, 0), minor(0, 1)}, dim), input.dtype());
}

Tensor matrix_power(const Tensor& a, int64_t n) {
  const OpScope op("matrix_power");
  if (a.is_jagged()) {
    return lift_matrices(a, "mn", [&](const Tensor& x) { return Tensors{matrix_power(x, n)}; })[0];
  }
  check_square("the input", a);
  // By selection, so that the result stays in the graph of `a`.
  if (n == 0) return where(zeros({}, DType::Bool), a, identities_like(a));
  if (n == 1) return clone(a);
  Tensor square = n < 0 ? inv(a) : to(a, widened(a.dtype()));
  Tensor result;
  const auto magnitude = n < 0 ? 0 - static_cast<uint64_t>(n) : static_cast<uint64_t>(n);
  for (uint64_t bits = magnitude; bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = result.defined() ? matmul(result, square) : square;
    if (bits > 1) square = matmul(square, square);
  }
  return to(result, a.dtype());
}

}  // namespace crenel::linalg
