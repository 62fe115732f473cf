#include "crenel/tensor/value.h"

#include <mutex>
#include <unordered_set>
#include <vector>

namespace crenel {
namespace {

struct LevelZeroSlots {
  std::mutex mutex;
  std::unordered_set<TangentSlot*> slots;
};

LevelZeroSlots& level_zero_slots() {
  // Never destroyed: tensors may outlive static destructors.
  static auto* const registry = new LevelZeroSlots();
  return *registry;
}

}  // namespace

TangentSlot::TangentSlot(ValueRef tangent, bool at_level_zero)
    : tangent_(std::move(tangent)), at_level_zero_(at_level_zero) {
  if (!at_level_zero_) return;
  const std::lock_guard lock(level_zero_slots().mutex);
  level_zero_slots().slots.insert(this);
}

TangentSlot::~TangentSlot() {
  if (!at_level_zero_) return;
  const std::lock_guard lock(level_zero_slots().mutex);
  level_zero_slots().slots.erase(this);
}

void TangentSlot::empty_level_zero() {
  // Declared first, so freed after the lock is released: freeing a tangent can destroy a slot.
  std::vector<ValueRef> tangents;
  const std::lock_guard lock(level_zero_slots().mutex);
  for (TangentSlot* slot : level_zero_slots().slots) tangents.push_back(std::move(slot->tangent_));
  level_zero_slots().slots.clear();
}

const Array& physical_array(const Value& value) {
  const Value* at = &value;
  while (at->inner) at = at->inner.get();
  return at->array;
}

bool is_batched(const Value& value) { return physical_array(value).dim() != value.array.dim(); }

Ref<Value> box(const Ref<Level>& level, ValueRef inner) {
  const bool batch = level->kind == Level::Kind::Batch;
  auto boxed = make_ref<Value>(batch ? inner->array.select(0, 0) : inner->array);
  boxed->level = level;
  boxed->inner = std::move(inner);
  return boxed;
}

ValueRef batched_like(const Value& like, Array array) {
  if (!like.level) return make_ref<Value>(std::move(array));
  ValueRef inner = batched_like(*like.inner, std::move(array));
  return like.level->kind == Level::Kind::Batch ? box(like.level, std::move(inner)) : inner;
}

ValueRef with_edge(const Value& value, Edge edge) {
  auto result = make_ref<Value>(value);
  result->edge = std::move(edge);
  return result;
}

ValueRef with_tangent_slot(const Value& value, Ref<TangentSlot> slot) {
  auto result = make_ref<Value>(value);
  result->tangent_slot = std::move(slot);
  return result;
}

}  // namespace crenel
