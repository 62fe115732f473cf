#pragma once

#include <cstdint>
#include <vector>

#include "crenel/kernels/backend.h"

// How attention is cut into tiles and shared among threads. Tiles and parts, which set the order of
// every sum, depend on the shapes alone and never on the number of threads.
namespace crenel::cpu {

/// A tile of scores spans up to a panel of queries and a block of keys. Both sizes divide into
/// whole register tiles on every instruction set.
inline constexpr int64_t kQueryPanel = 48;
inline constexpr int64_t kKeyBlock = 2 * kQueryPanel;

/// A forward task takes this many panels through each block of keys while that is in the cache.
inline constexpr int64_t kForwardPanels = 4;

/// Some heads of some segments, or one of the `parts` of a long segment's head.
///
/// Forward, a part is kForwardPanels consecutive panels.
///
/// Backward, heads are key heads, and the panels and the blocks are each dealt to the parts in
/// turn, which stays fair under a causal mask. In round r, part p takes its own blocks and the
/// panels of part (p + r) % parts. So no two parts add to one gradient at once, and every sum has a
/// fixed order.
struct AttentionTask {
  int64_t first_segment;
  int64_t end_segment;
  int64_t first_head;
  int64_t end_head;
  int64_t part = 0;
  int64_t parts = 1;
  double work = 0;  // Roughly, in multiply-adds.
};

/// The tasks of one group, longest first.
std::vector<AttentionTask> plan_attention(const AttentionInputs& inputs);
std::vector<AttentionTask> plan_attention_backward(const AttentionInputs& inputs);

/// How many threads it pays to use for these tasks in each of `groups` groups.
int64_t attention_workers(const std::vector<AttentionTask>& tasks, int64_t groups);

}  // namespace crenel::cpu
