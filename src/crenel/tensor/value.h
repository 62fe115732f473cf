#pragma once

#include "crenel/core/array.h"
#include "crenel/tensor/level.h"

namespace crenel {

struct Node;
struct Value;
using ValueRef = Ref<const Value>;
using Values = SmallVector<ValueRef, 4>;

/// Where a value's cotangent goes: one output of a node.
struct Edge {
  Ref<Node> node;
  int64_t output = 0;
};

/// Holds a tangent. Those of level 0 are emptied when the dual level ends, which also breaks the
/// cycle from a saved output through its tangent's graph back to the node that saved it.
class TangentSlot final : public RefCounted {
 public:
  TangentSlot(ValueRef tangent, bool at_level_zero);
  ~TangentSlot() override;

  const ValueRef& tangent() const { return tangent_; }

  static void empty_level_zero();

 private:
  ValueRef tangent_;
  bool at_level_zero_;
};

/// The immutable contents of a dense tensor: an array, or a box around another value.
/// See Note [Levels].
struct Value final : RefCounted {
  explicit Value(Array array) : array(std::move(array)) {}

  /// In a box, only the geometry counts: that of one sample.
  Array array;

  /// Both null at level 0. A batch box's inner value has the batch dim first.
  Ref<Level> level;
  ValueRef inner;

  Edge edge;
  Ref<TangentSlot> tangent_slot;

  bool has_tangent() const { return tangent_slot && tangent_slot->tangent(); }

  /// Whether there is nothing to it but the array.
  bool is_plain() const { return !level && !edge.node && !has_tangent(); }
};

/// `value`, less the outer boxes that have been dropped.
inline const ValueRef& live(const ValueRef& value) {
  const ValueRef* at = &value;
  while ((*at)->level && (*at)->level->is_dropped()) at = &(*at)->inner;
  return *at;
}

/// The value under its outermost box; null at level 0.
inline const Value* below(const Value& value) {
  return value.inner ? live(value.inner).get() : nullptr;
}

/// The array under all boxes, batch dims first.
const Array& physical_array(const Value& value);
bool is_batched(const Value& value);

/// A box with no edge or tangent yet. `inner` has no box of this level or a higher one.
Ref<Value> box(const Ref<Level>& level, ValueRef inner);

/// `array`, which has the batch dims of `like`, in the same batch boxes and in no others.
ValueRef batched_like(const Value& like, Array array);

ValueRef with_edge(const Value& value, Edge edge);
ValueRef with_tangent_slot(const Value& value, Ref<TangentSlot> slot);

}  // namespace crenel
