#include "crenel/core/release.h"

#include "crenel/core/small_vector.h"

namespace crenel {

void release_iteratively(Ref<const RefCounted> object) {
  using Queue = SmallVector<Ref<const RefCounted>, 16>;
  static thread_local Queue* draining = nullptr;
  if (!object) return;
  if (draining != nullptr) return draining->push_back(std::move(object));

  Queue queue;
  draining = &queue;
  object = nullptr;
  while (!queue.empty()) {
    const Ref<const RefCounted> next = std::move(queue.back());
    queue.pop_back();
  }
  draining = nullptr;
}

}  // namespace crenel
