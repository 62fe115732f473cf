#pragma once

#include "crenel/tensor/grad_mode.h"
#include "crenel/tensor/tensor.h"
#include "crenel/tensor/value.h"

namespace crenel {

class GradAccumulator;
struct ViewStep;

/// The tensors that view one base: its current value, and a count of the writes that replaced it.
struct Family final : RefCounted {
  explicit Family(ValueRef base) : base(std::move(base)) {}

  ValueRef base;
  uint64_t epoch = 0;
};

/// How a cell's value follows from its family's base. See Note [Views].
struct ViewLink {
  Ref<Family> family;        // Null for a tensor that has never had or been a view.
  Ref<const ViewStep> last;  // Null for the base itself.
  uint64_t epoch = 0;
  GradMode mode;  // What was muted when the view was made.
};

/// The mutable part of a tensor. Rules and graphs hold its value, never the cell.
struct Cell final : RefCounted {
  Cell(ValueRef value, Ref<const Structure> structure)
      : value(std::move(value)), structure(std::move(structure)) {}
  ~Cell() override;

  ValueRef value;
  Ref<const Structure> structure;
  ViewLink link;
  Ref<GradAccumulator> accumulator;
  void* binding = nullptr;
};

/// The dense values in a cell of their own, with no graph node. For reading only: a write to the
/// snapshot would change the bytes but not the derivatives of `tensor`.
inline Tensor snapshot(const Tensor& tensor) { return Tensor(tensor.value()); }

/// Whether nothing else can see this plain tensor's memory, so that it may be reused.
bool is_exclusively_owned(const Tensor& tensor);

/// Replaces all that a tensor holds but its identity, and drops its gradient.
void rebind(const Tensor& tensor, const Tensor& contents);

}  // namespace crenel
