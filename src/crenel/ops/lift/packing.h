#pragma once

#include "crenel/tensor/region.h"
#include "crenel/tensor/structure.h"

// Taking a jagged tensor's structure off and putting it back. Neither makes a graph node.
namespace crenel {

/// The components laid end to end. Only views and writes keep holes: everything else packs first,
/// or a NaN in a hole would reach a weight's gradient.
struct Packed {
  const Ragged& ragged() const { return static_cast<const Ragged&>(*structure); }
  const Segments& segments() const { return *ragged().segments(); }

  /// A jagged tensor with the same components, from values that are not a view of a user's.
  Tensor wrap(const Tensor& result) const { return Tensor(result.value(), structure); }

  Tensor values;
  Ref<const Structure> structure;
};

Packed pack(const Tensor& jagged);

/// The same lengths, end to end.
Ref<const Segments> packed_segments(const Ref<const Segments>& segments);

/// The dense values, holes included, as a view that can be written to. This does make a node.
Tensor values_view(const Tensor& tensor);

/// The values that `operand` broadcasts to in a jagged tensor of this structure and rank. They are
/// packed, and need only broadcast further. Raises if the components' lengths differ.
Tensor align_operand(const Tensor& operand, const Ragged& packed, int64_t rank);

/// Overwrites the components, and not the holes, with `source`, which broadcasts to them.
void write_components(const Tensor& jagged, const Tensor& source);

/// Reads `tensor` at the positions of `like`'s values, as for a tangent or a cotangent of `like`.
/// Holes get zero. Raises unless the two have one shape; `what` names `tensor`.
Tensor values_like(const char* what, const Tensor& tensor, const Tensor& like);

/// The same components with the ragged dim at `dim`.
Ref<const Structure> moved_to(const Tensor& jagged, int64_t dim);

void check_same_lengths(const Ragged& first, const Ragged& second);

/// The part of the values that is component i.
Region component_region(const Ragged& ragged, int64_t i);

}  // namespace crenel
