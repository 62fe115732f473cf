#include <cmath>

#include "crenel/ops/conversion.h"
#include "crenel/ops/linalg/matrices.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/statistics.h"
#include "crenel/ops/views.h"

namespace crenel::linalg {
namespace {

/// The largest or the smallest of magnitudes along the last dim. The largest of none is zero.
Tensor extreme(const Tensor& magnitudes, bool largest) {
  if (!largest) return amin(magnitudes, {-1});
  return magnitudes.size(-1) == 0 ? sum(magnitudes, {-1}) : amax(magnitudes, {-1});
}

Tensor singular_values(const Tensor& a, std::optional<DType> dtype) {
  const DType wide = dtype.value_or(a.dtype());
  CRENEL_CHECK(category(wide) == category(a.dtype()) && promote_types(a.dtype(), wide) == wide,
               RuntimeError, "the input, of ", a.dtype(), ", cannot be widened to the dtype ", wide,
               ".");
  return svdvals(to(a, wide));
}

/// Over the last two dims.
Tensor trailing_norm(const Tensor& a, const NormOrder& ord, std::optional<DType> dtype) {
  if (const auto* name = std::get_if<std::string_view>(&ord)) {
    if (*name == "fro") return vector_norm(a, 2, {-2, -1}, false, dtype);
    CRENEL_CHECK(*name == "nuc", RuntimeError, "a matrix has no norm of order '", *name,
                 "'. Use 'fro' or 'nuc'.");
    return sum(singular_values(a, dtype), {-1});
  }
  const double order = std::get<double>(ord);
  if (std::abs(order) == 2) return extreme(singular_values(a, dtype), order > 0);
  CRENEL_CHECK(std::abs(order) == 1 || std::isinf(order), RuntimeError,
               "a matrix has no norm of order ", order, ". Use 1, 2 or inf, with either sign.");
  return extreme(vector_norm(a, 1, {std::isinf(order) ? -1 : -2}, false, dtype), order > 0);
}

}  // namespace

Tensor matrix_norm(const Tensor& a, const NormOrder& ord, const Dims& dims, bool keepdim,
                   std::optional<DType> dtype) {
  const OpScope op("matrix_norm");
  check_matrices("the input", a);
  CRENEL_CHECK(dims.size() == 2, RuntimeError, "a matrix norm needs two dims, not ", dims, ".");
  const Dims over = wrap_dims(dims, a.dim());
  Dims others;
  for (const int64_t dim : all_dims(a.dim())) {
    if (!contains(over, dim)) others.push_back(dim);
  }
  const Tensor norms = trailing_norm(permute(a, joined(others, over)), ord, dtype);
  return keepdim ? reshape(norms, with_size(with_size(a.shape(), over[0], 1), over[1], 1)) : norms;
}

Tensor norm(const Tensor& a, const std::optional<NormOrder>& ord, const std::optional<Dims>& dims,
            bool keepdim, std::optional<DType> dtype) {
  const OpScope op("norm");
  if (!ord && !dims) return vector_norm(a, 2, {}, keepdim, dtype);
  const Dims over = dims.value_or(all_dims(a.dim()));
  CRENEL_CHECK(over.size() == 1 || over.size() == 2, RuntimeError,
               "a norm is taken over one dim or two, not over ", over, " of shape ", a.shape(),
               ". Give dim, or use vector_norm().");
  if (!ord) return vector_norm(a, 2, over, keepdim, dtype);
  if (over.size() == 1 && std::holds_alternative<double>(*ord)) {
    return vector_norm(a, std::get<double>(*ord), over, keepdim, dtype);
  }
  return matrix_norm(a, *ord, over, keepdim, dtype);
}

}  // namespace crenel::linalg
