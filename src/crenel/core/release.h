#pragma once

#include "crenel/core/ref.h"

namespace crenel {

/// Drops a reference from a destructor. If that frees an object whose destructor calls this too,
/// the work is queued, so that a chain of any length is freed by a loop and not by recursion.
void release_iteratively(Ref<const RefCounted> object);

}  // namespace crenel
