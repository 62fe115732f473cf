#pragma once

#include "crenel/ops/groups.h"
#include "crenel/tensor/primitive.h"

// What the reductions, scans and sorts share. It is not part of the public API.
namespace crenel {

/// Wrapped; no dims means all of them. A 0-dim tensor has none.
Dims dims_to_reduce(const Tensor& input, const Dims& dims);

void check_ordered(const Tensor& input);

/// What a sum or a product of `input` is stored in, unless the caller chooses.
inline DType accumulated_dtype(const Tensor& input) {
  return is_inexact(input.dtype()) ? input.dtype() : DType::Int64;
}

/// A square root whose derivative at zero is zero, as a length's must be.
Tensor flat_root(const Tensor& squares);

/// The maximum or minimum of each group. That of an empty segment of floats is an infinity.
Tensor extreme_of(Reduce op, const Tensor& values, const Groups& groups);

/// The position of the first in each group of [A, N, B].
Tensor first_extreme(Reduce op, const Tensor& columns, const Groups& groups);

/// An output with `count` results for each segment of dim 1.
Array empty_per_segment(const Array& columns, const Array& offsets, DType dtype, int64_t count = 1);

/// A primitive that treats the entries of dim 0 apart. Its last input is optional offsets, which
/// all samples share.
template <class Base>
struct Segmented : Base {
  using Base::Base;

  Tensors batch(const Batched& in) const final {
    return this->batch_by_folding(in, bit(in.tensors.size() - 1));
  }
};

/// (values, optional offsets, ...) to one of the elements of each group. All the elements that
/// equal it share the derivative.
struct AmongTies : Primitive {
  explicit AmongTies(Dims dims) : dims(std::move(dims)) {}

  Reads reads(Mask /*needed*/) const final { return {.inputs = bit(0) | bit(1), .outputs = kAll}; }
  Arrays infer(ArrayInputs in) const final;
  Tensors jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const final;
  Cotangents vjp(const Saved& saved, Tensors& cotangents) const final;

  Dims dims;
};

}  // namespace crenel
