#include "crenel/tensor/user_objects.h"

#include "crenel/tensor/cell.h"
#include "crenel/tensor/node.h"

namespace crenel {

void for_each_owned_user_object(const Tensor& tensor, FunctionRef<void(const RefCounted&)> visit) {
  const Cell& cell = *tensor.cell();
  const Ref<Node>& edge = cell.value->edge.node;
  const Node* node = edge ? edge.get() : cell.accumulator.get();
  if (node == nullptr || (node->hooks.empty() && node->user_rules == nullptr)) return;

  const Ref<Family>& family = cell.link.family;
  const bool family_holds_value = family.unique() && family->base == cell.value;
  const int64_t own_references = (edge ? 1 : 0) + (cell.accumulator.get() == node ? 1 : 0);
  if (!tensor.cell().unique() || cell.value.owners() != (family_holds_value ? 2 : 1) ||
      (edge ? edge.owners() : cell.accumulator.owners()) != own_references) {
    return;
  }
  if (node->user_rules != nullptr) visit(*node->user_rules);
  for (const Node::Hooked& entry : node->hooks) {
    if (const RefCounted* object = entry.hook->user_object()) visit(*object);
  }
}

}  // namespace crenel
