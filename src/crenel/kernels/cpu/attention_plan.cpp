#include "crenel/kernels/cpu/attention_plan.h"

#include <algorithm>
#include <bit>

#include "crenel/kernels/threads.h"

namespace crenel::cpu {
namespace {

/// Ten microseconds or so: enough to pay for handing out a task, or for waking a thread.
constexpr double kTaskWork = 3e5;

/// A task takes this share of each thread's remaining work: long tasks fetch their rows ahead, and
/// short ones at the end let the threads finish together.
constexpr double kTaskShare = 1.0 / 8;

/// Each part repacks its keys in each round, and each round ends in a barrier.
constexpr int64_t kMaxBackwardParts = 32;
constexpr int64_t kMinBackwardPartLength = 2 * kKeyBlock;
constexpr double kMinBackwardShareToSplit = 1.0 / kMaxBackwardParts;

struct SegmentSize {
  int64_t queries;
  int64_t keys;
  double work;  // Of one head.
};

SegmentSize segment_size(const AttentionInputs& inputs, int64_t segment) {
  const int64_t* query_offsets = inputs.query_offsets.data<int64_t>() + segment;
  const int64_t* key_offsets = inputs.key_offsets.data<int64_t>() + segment;
  const int64_t queries = query_offsets[1] - query_offsets[0];
  const int64_t keys = key_offsets[1] - key_offsets[0];
  // The constants stand for packing and edge tiles, and for the softmax.
  const double scores = static_cast<double>(queries + 4) * static_cast<double>(keys + 4);
  const int64_t width = inputs.query.size(3) + inputs.value.size(3) + 16;
  return {queries, keys, scores * static_cast<double>(width)};
}

int64_t segment_count(const AttentionInputs& inputs) { return inputs.query_offsets.size(0) - 1; }

/// Of one head in all groups.
double total_work(const AttentionInputs& inputs) {
  double total = 0;
  for (int64_t segment = 0; segment < segment_count(inputs); ++segment) {
    total += segment_size(inputs, segment).work;
  }
  return total * static_cast<double>(inputs.query.size(0));
}

/// Short segments are joined and stay in the order of memory; long ones are split by heads, and
/// each head into `count_parts(size)` parts.
template <class CountParts>
std::vector<AttentionTask> plan(const AttentionInputs& inputs, int64_t heads, double work_factor,
                                CountParts count_parts) {
  std::vector<AttentionTask> tasks;
  std::vector<AttentionTask> joined;
  const double share = kTaskShare / static_cast<double>(get_num_threads());
  double remaining = total_work(inputs) * work_factor * static_cast<double>(heads);
  for (int64_t segment = 0; segment < segment_count(inputs); ++segment) {
    const SegmentSize size = segment_size(inputs, segment);
    const double head_work = size.work * work_factor;
    const double work = head_work * static_cast<double>(heads);
    const double enough = std::max(kTaskWork, remaining * share);
    remaining -= work * static_cast<double>(inputs.query.size(0));
    const int64_t parts = count_parts(size);
    if (parts == 1 && work < enough) {
      if (joined.empty() || joined.back().end_segment != segment || joined.back().work >= enough) {
        joined.push_back({segment, segment, 0, heads});
      }
      ++joined.back().end_segment;
      joined.back().work += work;
      continue;
    }
    const int64_t step = 1 + static_cast<int64_t>(enough / head_work);
    for (int64_t head = 0; head < heads; head += step) {
      const int64_t end_head = std::min(heads, head + step);
      const double part_work =
          head_work * static_cast<double>(end_head - head) / static_cast<double>(parts);
      // Under a causal mask the last queries see the most keys.
      for (int64_t part = parts - 1; part >= 0; --part) {
        tasks.push_back({segment, segment + 1, head, end_head, part, parts, part_work});
      }
    }
  }
  std::ranges::stable_sort(tasks, std::greater(), &AttentionTask::work);
  tasks.insert(tasks.end(), joined.begin(), joined.end());
  return tasks;
}

}  // namespace

std::vector<AttentionTask> plan_attention(const AttentionInputs& inputs) {
  return plan(inputs, inputs.query.size(1), 1, [](const SegmentSize& size) {
    return 1 + std::max<int64_t>(size.queries - 1, 0) / (kForwardPanels * kQueryPanel);
  });
}

std::vector<AttentionTask> plan_attention_backward(const AttentionInputs& inputs) {
  const int64_t key_heads = inputs.key.size(1);
  const double total = total_work(inputs) * static_cast<double>(key_heads);

  // Five products to the forward kernel's two, for each head that shares the keys.
  const double work_factor =
      2.5 * static_cast<double>(std::max<int64_t>(inputs.query.size(1) / key_heads, 1));
  return plan(inputs, key_heads, work_factor, [total](const SegmentSize& size) {
    const auto by_work = static_cast<uint64_t>(size.work / (total * kMinBackwardShareToSplit));
    const uint64_t by_length = std::min(size.queries, size.keys) / kMinBackwardPartLength;
    // A power of two, as the number of threads usually is.
    return std::max<int64_t>(1, std::bit_floor(std::min(by_work, by_length)));
  });
}

int64_t attention_workers(const std::vector<AttentionTask>& tasks, int64_t groups) {
  double work = 0;
  for (const AttentionTask& task : tasks) work += task.work * static_cast<double>(groups);
  const int64_t most = std::min(get_num_threads(), std::ssize(tasks) * groups);
  return std::max<int64_t>(1, std::min(work / kTaskWork, static_cast<double>(most)));
}

}  // namespace crenel::cpu
