#pragma once

#include "crenel/tensor/view.h"

// The primitives under prim/ are those that the engine, views and batching rules themselves need.
// They check nothing, take dense tensors only, and do not link a view to its base; ops/ does that.
namespace crenel::prim {

/// Copies where strides cannot express the shape.
Ref<const ViewPrimitive> reshape_view(Shape shape);
Ref<const ViewPrimitive> permute_view(Dims order);
Ref<const ViewPrimitive> expand_view(Shape shape);

// Each returns its input if there is nothing to change.
Tensor reshape(const Tensor& input, const Shape& shape);
Tensor permute(const Tensor& input, const Dims& order);
Tensor expand(const Tensor& input, const Shape& shape);
Tensor movedim(const Tensor& input, int64_t source, int64_t destination);

/// The same memory behind a graph node of its own.
Tensor alias(const Tensor& input);

/// The permutation that moves one dim.
Dims moved_order(int64_t rank, int64_t source, int64_t destination);

/// The same dims, once a batch dim stands in front.
Dims shifted(Dims dims);

/// Gives a tensor with a leading batch dim `sample_rank` more, by inserting 1s after that dim.
Tensor align_samples(const Tensor& batched, int64_t sample_rank);

}  // namespace crenel::prim
