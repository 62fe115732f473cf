#include "crenel/ops/diagonal.h"

#include "crenel/ops/checks.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/flip.h"
#include "crenel/ops/lift/pair.h"
#include "crenel/ops/lookup_view.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/unfold.h"

namespace crenel {
namespace {

struct Diagonal final : LookupView {
  Diagonal(int64_t offset, int64_t dim1, int64_t dim2) : offset(offset), dim1(dim1), dim2(dim2) {}
  const char* name() const override { return "diagonal"; }

  Arrays infer(ArrayInputs in) const override {
    const Array& input = in[0];
    const auto [row, column, length] = extent_in(input.shape());
    const int64_t row_stride = input.stride(dim1);
    const int64_t column_stride = input.stride(dim2);
    return {Array(input.storage(), input.dtype(), joined(others(input.shape()), {length}),
                  joined(others(input.strides()), {row_stride + column_stride}),
                  input.offset() + row * row_stride + column * column_stride)};
  }

  Tensors batch(const Batched& in) const override {
    return {call<Diagonal>({in[0]}, offset, dim1 + 1, dim2 + 1)};
  }

  Lookup lookup_in(const Shape& input) const override {
    const auto [row, column, length] = extent_in(input);
    Dims follows(input.size(), kIndexed);
    int64_t next = 0;
    for (const int64_t dim : others(all_dims(input.size()))) follows[dim] = next++;
    Tensors ids{arange(row, row + length), arange(column, column + length)};
    if (dim1 > dim2) std::swap(ids[0], ids[1]);
    return {joined(others(input), {length}), follows, ids, {}, /*distinct=*/true};
  }

  struct Extent {
    int64_t row = 0;
    int64_t column = 0;
    int64_t length = 0;
  };

  Extent extent_in(const Shape& input) const {
    if (offset <= -input[dim1] || offset >= input[dim2]) return {};
    const int64_t row = std::max<int64_t>(-offset, 0);
    const int64_t column = std::max<int64_t>(offset, 0);
    return {row, column, std::min(input[dim1] - row, input[dim2] - column)};
  }

  Shape others(const Shape& per_dim) const {
    return without_dim(without_dim(per_dim, std::max(dim1, dim2)), std::min(dim1, dim2));
  }

  int64_t offset;
  int64_t dim1;
  int64_t dim2;
};

Ref<const Diagonal> checked_diagonal(int64_t rank, int64_t offset, int64_t dim1, int64_t dim2) {
  const Dims dims = wrap_dims({dim1, dim2}, rank);
  return make_ref<Diagonal>(offset, dims[0], dims[1]);
}

Tensor triangle_mask(const Tensor& input, int64_t diagonal, bool upper) {
  const auto is_kept = [&](const Tensor& offsets) {
    return upper ? ge(offsets, diagonal) : le(offsets, diagonal);
  };
  if (input.is_jagged()) {
    return is_kept(positions_along(input, input.dim() - 1) -
                   positions_along(input, input.dim() - 2));
  }
  // Each row of the mask is a window on one line of flags, so it is copied and not computed.
  const int64_t columns = input.size(-1);
  return flip(unfold(is_kept(arange(1 - input.size(-2), columns)), 0, columns, 1), {0});
}

Tensor triangle(const Tensor& input, int64_t diagonal, bool upper) {
  CRENEL_CHECK(input.dim() >= 2, RuntimeError, "needs at least 2 dims, but the shape is ",
               input.shape(), ".");
  if (input.numel() == 0) return clone(input);
  CRENEL_CHECK(!input.is_jagged() || input.dim() > 2, RuntimeError,
               "the components of a jagged tensor of shape ", input.shape(), " are not matrices.");
  return where(triangle_mask(input, diagonal, upper), input, zeros({}, input.dtype()));
}

}  // namespace

Tensor diagonal(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const OpScope op("diagonal");
  check_dense("the input", input);
  return make_view(input, checked_diagonal(input.dim(), offset, dim1, dim2));
}

Tensor diag_embed(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const OpScope op("diag_embed");
  check_dense("the input", input);
  const int64_t length = input.size(-1);
  const Ref<const Diagonal> view = checked_diagonal(input.dim() + 1, offset, dim1, dim2);
  const int64_t room = std::numeric_limits<int64_t>::max() - length;
  CRENEL_CHECK(offset >= -room && offset <= room, RuntimeError, "the offset ", offset,
               " makes a size that overflows int64.");
  Shape shape = input.shape().slice(0, input.dim() - 1);
  shape.insert(std::min(view->dim1, view->dim2), length + std::abs(offset));
  shape.insert(std::max(view->dim1, view->dim2), length + std::abs(offset));
  checked_numel(shape);
  return view->pull_back(input, shape).values;
}

Tensor tril(const Tensor& input, int64_t diagonal) {
  const OpScope op("tril");
  return triangle(input, diagonal, /*upper=*/false);
}

Tensor triu(const Tensor& input, int64_t diagonal) {
  const OpScope op("triu");
  return triangle(input, diagonal, /*upper=*/true);
}

Tensor eye(int64_t rows, std::optional<int64_t> columns, DType dtype) {
  const OpScope op("eye");
  Tensor result = zeros({rows, columns.value_or(rows)}, dtype);
  fill_(diagonal(snapshot(result)), 1);
  return result;
}

}  // namespace crenel
