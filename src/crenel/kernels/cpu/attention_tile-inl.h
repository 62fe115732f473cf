// What the forward and backward attention kernels share: their operands, their scratch memory, and
// the scores and dropout factors of a tile.

#if defined(CRENEL_KERNELS_CPU_ATTENTION_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_ATTENTION_TILE_INL_H_
#undef CRENEL_KERNELS_CPU_ATTENTION_TILE_INL_H_
#else
#define CRENEL_KERNELS_CPU_ATTENTION_TILE_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <vector>

#include "crenel/kernels/cpu/attention_plan.h"
#include "crenel/kernels/cpu/attention_products-inl.h"
#include "crenel/kernels/cpu/parallel.h"
#include "crenel/kernels/cpu/philox-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::attend {

inline constexpr int64_t kTileSize = kKeyBlock * kQueryPanel;

template <class T>
inline constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

/// One head of one segment.
struct Place {
  int64_t group;
  int64_t head;
  int64_t key_head;
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

/// An array [G, H, T, width] whose rows are contiguous.
template <class T>
class Heads {
 public:
  explicit Heads(const Array& array)
      : first_{array.data<T>(), array.stride(2), array.size(3)},
        group_stride_(array.stride(0)),
        head_stride_(array.stride(1)),
        span_(array.span()) {}

  int64_t width() const { return first_.width; }
  Rows<T> by_query(const Place& at) const { return rows(at.group, at.head, at.first_query); }
  Rows<T> by_key(const Place& at) const { return rows(at.group, at.key_head, at.first_key); }

  /// `count` of this array's rows in a form that may be read in whole vectors. They are copied to
  /// `packed` if the last vector would cross the array's end, or if they will be read so often that
  /// it pays: rows far apart fall in few sets of the cache, and evict each other.
  Rows<T> readable(const Rows<T>& rows, int64_t count, bool read_often, T* packed) const {
    const int64_t padded = in_whole_vectors<T>(rows.width);
    const bool inside = rows.data - first_.data + (count - 1) * rows.stride + padded <= span_;
    if (inside && (!read_often || rows.stride <= padded)) return rows;
    tile::pack<T>(rows.data, rows.stride, 1, count, rows.width, packed, padded);
    return {packed, padded, rows.width};
  }

 private:
  Rows<T> rows(int64_t group, int64_t head, int64_t row) const {
    Rows<T> result = first_.from(row);
    result.data += group * group_stride_ + head * head_stride_;
    return result;
  }

  Rows<T> first_;
  int64_t group_stride_;
  int64_t head_stride_;
  int64_t span_;
};

/// Announces the panel from query `first`, in each of `arrays`.
template <class T>
void expect_panel(Lookahead<T>& ahead, const Place& at, int64_t first,
                  std::initializer_list<const Heads<T>*> arrays) {
  for (const Heads<T>* array : arrays) {
    ahead.add(array->by_query(at).from(first), std::min(kQueryPanel, at.queries - first));
  }
}

/// Announces the block from key `first`, in each of `arrays`.
template <class T>
void expect_block(Lookahead<T>& ahead, const Place& at, int64_t first,
                  std::initializer_list<const Heads<T>*> arrays) {
  for (const Heads<T>* array : arrays) {
    ahead.add(array->by_key(at).from(first), std::min(kKeyBlock, at.keys - first));
  }
}

/// Up to a panel of rows, with a row becoming a lane. The last vector ends in zeros.
template <class T>
void transpose_panel(const Rows<T>& rows, int64_t count, T* panel) {
  tile::pack<T>(rows.data, 1, rows.stride, rows.width, count, panel, kQueryPanel);
}

/// The dropout factors of a tile, in a segment that starts at `first_row` of all queries. A counter
/// is a query's row and a run of four keys, and gives a word to each.
template <class T>
HWY_NOINLINE void dropout_factors(uint64_t stream, double probability, int64_t first_row,
                                  const Window& window, T* entries) {
  static_assert(kKeyBlock % philox::kWords == 0);
  const philox::DropoutFactors<T> factors(probability);
  const typename philox::DropoutFactors<T>::Words d;
  for (int64_t query = 0; query < window.queries; query += kLanes<T>) {
    const auto rows = hn::Iota(d, static_cast<uint32_t>(first_row + window.first_query + query));
    for (int64_t key = 0; key < window.keys; key += philox::kWords) {
      const auto run = static_cast<uint32_t>((window.first_key + key) / philox::kWords);
      hn::Vec<decltype(d)> words[] = {rows, hn::Set(d, run), hn::Zero(d), hn::Zero(d)};
      philox::scramble(d, stream, words);
      HWY_UNROLL(4)
      for (int word = 0; word < philox::kWords; ++word) {
        hn::Store(factors(words[word]), Tag<T>(), entries + (key + word) * kQueryPanel + query);
      }
    }
  }
}

/// The inputs of one call, which all its threads read.
template <class T>
class Problem {
 public:
  explicit Problem(const AttentionInputs& inputs)
      : inputs(inputs), query(inputs.query), key(inputs.key), value(inputs.value) {
    std::fill_n(ones, kKeyBlock, T{1});
    // With no features the usual scale, 1 / sqrt(0), is infinite, and the scores are still 0.
    std::fill_n(scales, kKeyBlock, query.width() == 0 ? T{1} : static_cast<T>(inputs.scale));
  }

  int64_t heads_per_key() const { return inputs.query.size(1) / inputs.key.size(1); }

  /// Calls `visit(place, next)` on each head of a task, or if it counts key heads on the first head
  /// of each. `next` is null for the last.
  template <class Visit>
  void for_each_place(const AttentionTask& task, int64_t group, bool counts_key_heads,
                      Visit visit) const {
    const int64_t shared = heads_per_key();
    std::optional<Place> current;
    for (int64_t segment = task.first_segment; segment < task.end_segment; ++segment) {
      const int64_t* queries = inputs.query_offsets.data<int64_t>() + segment;
      const int64_t* keys = inputs.key_offsets.data<int64_t>() + segment;
      for (int64_t head = task.first_head; head < task.end_head; ++head) {
        const Place next{.group = group,
                         .head = counts_key_heads ? head * shared : head,
                         .key_head = counts_key_heads ? head : head / shared,
                         .first_query = queries[0],
                         .queries = queries[1] - queries[0],
                         .first_key = keys[0],
                         .keys = keys[1] - keys[0]};
        if (current) visit(*current, &next);
        current = next;
      }
    }
    if (current) visit(*current, nullptr);
  }

  /// Without the keys that none of its queries sees.
  Window window(const Place& at, int64_t first_query, int64_t first_key) const {
    Window result{first_query, std::min(kQueryPanel, at.queries - first_query), first_key,
                  std::min(kKeyBlock, at.keys - first_key), inputs.causal};
    result.keys = result.keys_seen_by(result.queries);
    return result;
  }

  void compute_scores(const Place& at, const Window& window, const Rows<T>& keys,
                      const T* query_panel, T* scores, Workspace<T>& space) const {
    const Array& bias = inputs.bias;
    if (bias) {
      const T* first = bias.data<T>() + at.group * bias.stride(0) + at.head * bias.stride(1) +
                       (at.first_query + window.first_query) * bias.stride(2) +
                       (at.first_key + window.first_key) * bias.stride(3);
      tile::pack(first, bias.stride(3), bias.stride(2), window.keys, window.queries, scores,
                 kQueryPanel);
    }
    dot_with_panel(window, keys, query_panel, scales, bias ? ones : nullptr, scores, space);
    fill_masked(window, kMinusInfinity<T>, scores);
  }

  /// `entries`, filled, or null without dropout.
  const T* compute_dropout(const Place& at, const Window& window, T* entries) const {
    if (inputs.dropout <= 0) return nullptr;
    const Array& keys = inputs.dropout_keys;
    dropout_factors(keys.data<int64_t>()[at.group * keys.stride(0) + at.head * keys.stride(1)],
                    inputs.dropout, at.first_query, window, entries);
    return entries;
  }

  const AttentionInputs& inputs;
  const Heads<T> query;
  const Heads<T> key;
  const Heads<T> value;
  T ones[kKeyBlock];
  T scales[kKeyBlock];
};

/// Hands out a thread's scratch memory in pieces, each aligned for any vector.
template <class T>
class Scratch {
 public:
  /// Without memory it only counts.
  explicit Scratch(T* memory = nullptr) : memory_(memory) {}

  int64_t used() const { return used_; }

  /// `rows` is a multiple of kQueryPanel.
  T* take(int64_t rows, int64_t width) {
    static_assert(kQueryPanel * sizeof(T) % 64 == 0);
    const int64_t start = used_;
    used_ += rows * in_whole_vectors<T>(width);
    return memory_ ? memory_ + start : nullptr;
  }

 private:
  T* memory_;
  int64_t used_ = 0;
};

/// Runs every task in every group on a `Worker(call, scratch)` of its own.
template <class T, class Worker, class Call>
void run_tasks(const Call& call, const std::vector<AttentionTask>& tasks) {
  const Array& query = call.problem.inputs.query;
  const int64_t groups = query.size(0);
  const int64_t workers = attention_workers(tasks, groups);
  Scratch<T> counter;
  const Worker counted(call, counter);
  const Array memory = Array::empty({workers, counter.used()}, query.dtype());
  parallel_tasks(std::ssize(tasks) * groups, workers, [&](int64_t index, int64_t worker) {
    Scratch<T> scratch(memory.data<T>() + worker * counter.used());
    Worker(call, scratch).run(tasks[index / groups], index % groups);
  });
}

}  // namespace crenel::cpu::HWY_NAMESPACE::attend
HWY_AFTER_NAMESPACE();

#endif
