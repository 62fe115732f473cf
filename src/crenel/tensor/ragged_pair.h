#pragma once

#include "crenel/tensor/structure.h"

namespace crenel {

/// [B, ..., j1, j2], which is what `q @ k.mT` gives. The values are [..., P]: each component's
/// block, end to end. A block is stored as *lines* of the inner dim, one per entry of the outer.
class RaggedPair final : public Structure {
 public:
  /// Neither has holes. The outer dim is the second to last, unless `transposed`.
  RaggedPair(Ref<const Segments> outer, Ref<const Segments> inner, bool transposed = false);

  const Ref<const Segments>& outer() const { return outer_; }
  const Ref<const Segments>& inner() const { return inner_; }
  const Ref<const Segments>& rows() const { return transposed_ ? inner_ : outer_; }
  const Ref<const Segments>& columns() const { return transposed_ ? outer_ : inner_; }
  bool is_transposed() const { return transposed_; }

  /// The last dim of the values, cut by component.
  const Ref<const Segments>& blocks() const { return blocks_; }

  /// The same values with the two ragged dims swapped.
  Ref<const RaggedPair> transposed() const;

  Layout layout() const override { return Layout::Jagged; }
  int64_t ragged_dims() const override { return 2; }
  Shape shape(const Shape& values) const override;
  int64_t numel(const Shape& values) const override { return crenel::numel(values); }
  bool same_placement(const Structure& other) const override;

 private:
  Ref<const Segments> outer_;
  Ref<const Segments> inner_;
  Ref<const Segments> blocks_;
  bool transposed_;
};

inline const RaggedPair& pair_of(const Tensor& pair) {
  return static_cast<const RaggedPair&>(*pair.structure());
}

}  // namespace crenel
