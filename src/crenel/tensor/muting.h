#pragma once

#include <cstdint>

namespace crenel {

/// What is switched off on this thread, beyond what `GradMode` can switch on again.
struct Muting {
  /// `inference_mode`: neither graphs for the levels that exist now, nor level 0's tangents.
  static Muting inference();

  /// What is muted now, and level 0's tangents.
  static Muting without_tangents() { return {current().graphs_below, true}; }

  static Muting current();
  static void set(Muting muting);

  int64_t graphs_below = 0;
  bool level_zero_tangents = false;
};

class MutingScope {
 public:
  explicit MutingScope(Muting muting) { Muting::set(muting); }
  MutingScope(const MutingScope&) = delete;
  MutingScope& operator=(const MutingScope&) = delete;
  ~MutingScope() { Muting::set(previous_); }

 private:
  Muting previous_ = Muting::current();
};

}  // namespace crenel
