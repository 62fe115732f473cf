#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "crenel/core/ref.h"
#include "crenel/tensor/randomness.h"

namespace crenel {

/// Note [Levels]
///
/// Every transform opens a level and wraps its inputs in that level's boxes. Ids only grow, so the
/// boxes of a value are ordered, the newest outermost. `apply` takes off the highest level among
/// its inputs, runs that level's rule, and calls itself. Level 0 has no `Level` and no box: it is
/// the `backward()` tape and `forward_ad`, stored beside the array.
struct Level final : RefCounted {
  enum class Kind : uint8_t { Reverse, Forward, Batch };

  explicit Level(Kind kind, int64_t batch_size = 0, Randomness randomness = Randomness::Error);

  /// A derivative's box means nothing once its transform has returned, and is dropped on sight.
  bool is_dropped() const { return kind != Kind::Batch && closed.load(std::memory_order_relaxed); }

  const int64_t id;
  const Kind kind;
  const int64_t batch_size;
  const Randomness randomness;
  std::atomic<bool> closed{false};
};

inline int64_t id_of(const Ref<Level>& level) { return level ? level->id : 0; }

/// This thread's open levels, oldest first.
const std::vector<Ref<Level>>& open_levels();
void open_level(const Ref<Level>& level);
void close_level(const Ref<Level>& level);

class LevelScope {
 public:
  explicit LevelScope(Ref<Level> level) : level_(std::move(level)) { open_level(level_); }
  LevelScope(const LevelScope&) = delete;
  LevelScope& operator=(const LevelScope&) = delete;
  ~LevelScope() { close_level(level_); }

  const Ref<Level>& level() const { return level_; }

 private:
  Ref<Level> level_;
};

}  // namespace crenel
