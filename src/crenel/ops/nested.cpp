#include "crenel/ops/nested.h"

#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/regions.h"
#include "crenel/tensor/prim/shape.h"
#include "crenel/tensor/structure.h"

namespace crenel::nested {
namespace {

/// The one dim in which the components differ, or 0 if they are all alike.
int64_t find_ragged_dim(const Tensors& components) {
  const Shape& first = components[0].array().shape();
  std::optional<int64_t> ragged;
  for (int64_t i = 0; i < components.size(); ++i) {
    check_dense("each component", components[i]);
    const Shape& shape = components[i].array().shape();
    CRENEL_CHECK(!shape.empty(), RuntimeError, "component ", i, " is 0-dim, so it has no length.");
    bool fits = shape.size() == first.size();
    for (int64_t d = 0; fits && d < shape.size(); ++d) {
      if (shape[d] != first[d] && !ragged) ragged = d;
      fits = shape[d] == first[d] || ragged == d;
    }
    CRENEL_CHECK(fits, RuntimeError,
                 "the components may differ in the size of one dim only, but component ", i,
                 " has shape ", shape, " and component 0 has ", first, ".");
  }
  return ragged.value_or(0);
}

std::vector<int64_t> read_integers(const char* what, const Tensor& tensor) {
  CRENEL_CHECK(is_integer(tensor.dtype()) && tensor.dim() == 1, ValueError, what,
               " must be a 1-D tensor of integers, but is ", tensor.dtype(), " with shape ",
               tensor.shape(), ".");
  return to_integers(tensor);
}

std::vector<int64_t> offsets_after(const std::vector<int64_t>& lengths, int64_t rows) {
  std::vector<int64_t> offsets{0};
  for (const int64_t length : lengths) {
    CRENEL_CHECK(length >= 0 && length <= rows - offsets.back(), ValueError, "lengths[",
                 offsets.size() - 1, "] is ", length, ", but must be from 0 to ",
                 rows - offsets.back(), ", the rows left in values.");
    offsets.push_back(offsets.back() + length);
  }
  return offsets;
}

const Segments& segments_of(const Tensor& jagged) {
  CRENEL_CHECK(jagged.is_jagged(), RuntimeError,
               "needs a jagged tensor, but this one is dense, of shape ", jagged.shape(), ".");
  return *ragged_of(jagged).segments();
}

}  // namespace

Tensor nested_tensor(const Tensors& components, std::optional<DType> dtype) {
  const OpScope op("nested_tensor");
  CRENEL_CHECK(!components.empty(), RuntimeError,
               "needs at least one component. For an empty batch, pass "
               "offsets of [0] to nested_tensor_from_jagged().");
  const int64_t dim = find_ragged_dim(components);
  Tensors parts;
  std::vector<int64_t> lengths;
  for (const Tensor& component : components) {
    CRENEL_CHECK(dtype || component.dtype() == components[0].dtype(), RuntimeError, "component ",
                 parts.size(), " is ", component.dtype(), ", but component 0 is ",
                 components[0].dtype(), ". Pass a dtype.");
    parts.push_back(to(detach(component), dtype.value_or(component.dtype())));
    lengths.push_back(component.size(dim));
  }
  const Tensor values = prim::concatenate(parts, dim);
  return Tensor(values.value(),
                make_ref<Ragged>(Segments::from_lengths(lengths, values.device()), dim + 1));
}

Tensor nested_tensor_from_jagged(const Tensor& values, const Tensor& offsets, const Tensor& lengths,
                                 int64_t jagged_dim) {
  const OpScope op("nested_tensor_from_jagged");
  check_dense("values", values);
  CRENEL_CHECK(offsets.defined() || lengths.defined(), RuntimeError,
               "give offsets, lengths or both.");
  CRENEL_CHECK(jagged_dim >= 1 && jagged_dim <= values.dim(), ValueError, "for values of shape ",
               values.shape(), ", jagged_dim must be from 1 to ", values.dim(), ", not ",
               jagged_dim, ".");
  const int64_t rows = values.size(jagged_dim - 1);
  const auto segments =
      offsets.defined()
          ? make_ref<Segments>(
                read_integers("offsets", offsets),
                lengths.defined() ? std::optional(read_integers("lengths", lengths)) : std::nullopt,
                rows, values.device())
          : make_ref<Segments>(offsets_after(read_integers("lengths", lengths), rows), std::nullopt,
                               rows, values.device());
  return make_view(values, prim::reshape_view(values.shape()),
                   make_ref<Ragged>(segments, jagged_dim));
}

Tensor values(const Tensor& jagged) {
  const OpScope op("values");
  if (!is_pair(jagged)) segments_of(jagged);
  return make_view(jagged, prim::reshape_view(jagged.array().shape()));
}

Tensor offsets(const Tensor& jagged) {
  const OpScope op("offsets");
  return clone(Tensor(segments_of(jagged).offsets()));
}

Tensor lengths(const Tensor& jagged) {
  const OpScope op("lengths");
  const Segments& segments = segments_of(jagged);
  return segments.was_given_lengths() ? from_integers(segments.lengths(), jagged.device())
                                      : Tensor();
}

}  // namespace crenel::nested
