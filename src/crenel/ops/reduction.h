#pragma once

#include "crenel/tensor/primitive.h"

// What the reductions, scans and sorts share. It is not part of the public API.
namespace crenel {

/// Wrapped; no dims means all of them. A 0-dim tensor has none.
Dims dims_to_reduce(const Tensor& input, const Dims& dims);

/// Dense `values` as [A, N, B], where N stands for the adjacent `dims`.
Tensor as_columns(const Tensor& values, const Dims& dims);

void check_ordered(const Tensor& input);
void check_not_empty(const Tensor& values, const Dims& dims);

/// What a sum or a product of `input` is stored in, unless the caller chooses.
inline DType accumulated_dtype(const Tensor& input) {
  return is_inexact(input.dtype()) ? input.dtype() : DType::Int64;
}

/// A square root whose derivative at zero is zero, as a length's must be.
Tensor flat_root(const Tensor& squares);

/// Its output is one of the elements of input 0 over `dims`, which are kept. All the elements that
/// equal it share the derivative.
struct AmongTies : Primitive {
  explicit AmongTies(Dims dims) : dims(std::move(dims)) {}

  Reads reads(Mask /*needed*/) const final { return {.inputs = bit(0), .outputs = kAll}; }
  Arrays infer(ArrayInputs in) const final;
  Tensors jvp(const Tensors& in, const Tensors& out, const Tensors& tangents) const final;
  Cotangents vjp(const Saved& saved, Tensors& cotangents) const final;

  Dims dims;
};

}  // namespace crenel
