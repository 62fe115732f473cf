#pragma once

#include "crenel/tensor/view.h"

namespace crenel::prim {

Ref<const ViewPrimitive> slice_view(const Region& region);
Tensor slice(const Tensor& input, const Region& region);

/// Zeros of `shape`, plus each part in its region. The parts have one dtype.
Tensor sum_patches(const Tensors& parts, const Regions& regions, const Shape& shape);
Tensor concatenate(const Tensors& parts, int64_t dim);

/// The one primitive that mutates: overwrites a region of `destination` with `source`, which has
/// that region's shape and dtype. Its rules are those of the same op on a copy.
Tensor update_(const Tensor& destination, const Tensor& source, const Region& region);

/// What it does below all levels. `source` broadcasts, converts and may overlap.
void write_bytes(const Array& destination, const Array& source);

}  // namespace crenel::prim
