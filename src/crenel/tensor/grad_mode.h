#pragma once

#include <cstdint>

namespace crenel {

/// Which levels record a graph on this thread. Disabling mutes the levels that exist now, and not
/// those opened later, so `func::grad` works inside `no_grad`. Tangents are never muted.
struct GradMode {
  static GradMode enabled() { return {}; }
  static GradMode disabled();

  static GradMode current();
  static void set(GradMode mode);

  bool mutes(int64_t level) const { return level < muted_below; }

  int64_t muted_below = 0;
};

/// Whether the innermost level of reverse mode is recording.
bool is_grad_enabled();

class GradModeScope {
 public:
  explicit GradModeScope(GradMode mode) { GradMode::set(mode); }
  GradModeScope(const GradModeScope&) = delete;
  GradModeScope& operator=(const GradModeScope&) = delete;
  ~GradModeScope() { GradMode::set(previous_); }

 private:
  GradMode previous_ = GradMode::current();
};

class NoGrad : public GradModeScope {
 public:
  NoGrad() : GradModeScope(GradMode::disabled()) {}
};

}  // namespace crenel
