// The gradients of attention, from weights recomputed a tile at a time.

#if defined(CRENEL_KERNELS_CPU_ATTENTION_BACKWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_ATTENTION_BACKWARD_INL_H_
#undef CRENEL_KERNELS_CPU_ATTENTION_BACKWARD_INL_H_
#else
#define CRENEL_KERNELS_CPU_ATTENTION_BACKWARD_INL_H_
#endif

#include <hwy/highway.h>

#include <vector>

#include "crenel/kernels/cpu/attention_tile-inl.h"
#include "crenel/kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::attend {

template <class T>
struct BackwardCall {
  Problem<T> problem;
  Heads<T> grad;
  Heads<T> result;
  Heads<T> statistics;
  Heads<T> grad_query;
  Heads<T> grad_key;
  Heads<T> grad_value;
  int64_t round = 0;  // See AttentionTask.
};

template <class T>
class BackwardWorker {
 public:
  BackwardWorker(const BackwardCall<T>& call, Scratch<T>& scratch)
      : call_(call),
        problem_(call.problem),
        weights_(scratch.take(kKeyBlock, kQueryPanel)),
        grad_scores_(scratch.take(kKeyBlock, kQueryPanel)),
        dropout_(scratch.take(kKeyBlock, kQueryPanel)),
        panel_(scratch.take(kQueryPanel, widest())),
        result_panel_(scratch.take(kQueryPanel, problem_.value.width())),
        queries_(scratch.take(kQueryPanel, problem_.query.width())),
        grads_(scratch.take(kQueryPanel, problem_.value.width())),
        keys_(scratch.take(kKeyBlock, problem_.key.width())),
        values_(scratch.take(kKeyBlock, problem_.value.width())),
        spare_(scratch.take(kKeyBlock, widest())) {}

  void run(const AttentionTask& task, int64_t group) const {
    const int64_t heads = problem_.heads_per_key();
    for (int64_t segment = task.first_segment; segment < task.end_segment; ++segment) {
      for (int64_t key_head = task.first_head; key_head < task.end_head; ++key_head) {
        differentiate(task, problem_.place(group, segment, key_head * heads, key_head), heads);
      }
    }
  }

 private:
  int64_t widest() const { return std::max(problem_.query.width(), problem_.value.width()); }

  /// Zeroes the runs of `run` rows that are dealt to the task's part.
  static void clear(const AttentionTask& task, const Rows<T>& rows, int64_t count, int64_t run) {
    for (int64_t first = task.part * run; first < count; first += task.parts * run) {
      for (int64_t row = first; row < std::min(count, first + run); ++row) {
        std::fill_n(rows[row], rows.width, T{0});
      }
    }
  }

  /// This round's work on the `heads` heads that share a key head, from the one at `first`.
  HWY_NOINLINE void differentiate(const AttentionTask& task, const Place& first,
                                  int64_t heads) const {
    // A gradient needs no clearing if the first tile to reach each of its rows is known.
    const bool causal = problem_.inputs.causal;
    const bool overwrite_queries = task.parts == 1 && first.keys > 0;
    const bool overwrite_keys = task.parts == 1 && first.queries > 0 && heads > 0 &&
                                (!causal || first.keys <= std::min(first.queries, kQueryPanel));
    if (call_.round == 0 && !overwrite_keys) {
      clear(task, call_.grad_key.by_key(first), first.keys, kKeyBlock);
      clear(task, call_.grad_value.by_key(first), first.keys, kKeyBlock);
    }
    if (call_.round == 0 && !overwrite_queries) {
      for (Place at = first; at.head < first.head + heads; ++at.head) {
        clear(task, call_.grad_query.by_query(at), at.queries, kQueryPanel);
      }
    }

    const int64_t first_query = (task.part + call_.round) % task.parts * kQueryPanel;
    const bool read_often = first.queries * heads > kQueryPanel;
    for (int64_t key = task.part * kKeyBlock; key < first.keys; key += task.parts * kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, first.keys - key);
      const Rows<T> keys =
          problem_.key.readable(problem_.key.by_key(first).from(key), count, read_often, keys_);
      const Rows<T> values = problem_.value.readable(problem_.value.by_key(first).from(key), count,
                                                     read_often, values_);
      for (Place at = first; at.head < first.head + heads; ++at.head) {
        for (int64_t query = first_query; query < at.queries; query += task.parts * kQueryPanel) {
          const Window window = problem_.window(at, query, key);
          if (window.keys == 0) continue;
          const bool first_for_keys = overwrite_keys && at.head == first.head && query == 0;
          add_tile(at, window, keys, values, overwrite_queries && key == 0, first_for_keys);
        }
      }
    }
  }

  void add_tile(const Place& at, const Window& window, const Rows<T>& keys, const Rows<T>& values,
                bool first_for_queries, bool first_for_keys) const {
    const auto in_panel = [&](const Heads<T>& array) {
      return array.by_query(at).from(window.first_query);
    };
    const bool read_often = window.keys > kQueryPanel;
    const Rows<T> queries =
        problem_.query.readable(in_panel(problem_.query), window.queries, read_often, queries_);
    const Rows<T> grads =
        call_.grad.readable(in_panel(call_.grad), window.queries, read_often, grads_);
    const T* ones = problem_.ones;

    transpose_panel(queries, window.queries, panel_);
    problem_.compute_scores(at, window, keys, panel_, weights_);
    transpose_panel(grads, window.queries, panel_);
    dot_with_panel<T>(window, values, panel_, ones, nullptr, grad_scores_);
    transpose_panel(in_panel(call_.result), window.queries, result_panel_);
    differentiate_softmax(window, in_panel(call_.statistics),
                          problem_.compute_dropout(at, window, dropout_));
    // A query whose row is NaN has made these NaN too.
    fill_masked(window, T{0}, weights_);
    fill_masked(window, T{0}, grad_scores_);

    const T* previous = first_for_keys ? nullptr : ones;
    sum_over_queries<T>(window, weights_, grads,
                        {call_.grad_value.by_key(at).from(window.first_key), ones, previous},
                        spare_);
    sum_over_queries<T>(
        window, grad_scores_, queries,
        {call_.grad_key.by_key(at).from(window.first_key), problem_.scales, previous}, spare_);
    sum_over_keys<T>(
        window, grad_scores_, keys,
        {in_panel(call_.grad_query), problem_.scales, first_for_queries ? nullptr : ones}, spare_);
  }

  /// Turns the scores into weights after dropout, and the gradient of those into that of the
  /// scores.
  void differentiate_softmax(const Window& window, const Rows<T>& statistics,
                             const T* dropout) const {
    const Tag<T> d;
    HWY_ALIGN T by_statistic[2 * kQueryPanel];
    transpose_panel(statistics, window.queries, by_statistic);
    T* const weights = weights_;
    T* const grad_scores = grad_scores_;
    const int64_t end = window.keys * kQueryPanel;
    for (int64_t query = 0; query < window.queries; query += kLanes<T>) {
      // The weighted mean of the weights' gradients over all keys equals grad . result.
      auto mean = hn::Zero(d);
      for (int64_t i = query; i < problem_.value.width() * kQueryPanel; i += kQueryPanel) {
        mean = hn::MulAdd(hn::Load(d, panel_ + i), hn::Load(d, result_panel_ + i), mean);
      }
      const auto shift = hn::Load(d, by_statistic + query);
      const auto inverse_sum = hn::Load(d, by_statistic + kQueryPanel + query);
      for (int64_t i = query; i < end; i += kQueryPanel) {
        const auto weight =
            hn::Mul(exp_nonpositive(d, hn::Sub(hn::Load(d, weights + i), shift)), inverse_sum);
        const auto factor = dropout ? hn::Load(d, dropout + i) : hn::Set(d, T{1});
        const auto excess = hn::MulSub(hn::Load(d, grad_scores + i), factor, mean);
        hn::Store(hn::Mul(weight, factor), d, weights + i);
        hn::Store(hn::Mul(weight, excess), d, grad_scores + i);
      }
    }
  }

  const BackwardCall<T>& call_;
  const Problem<T>& problem_;
  T* weights_;
  T* grad_scores_;
  T* dropout_;
  T* panel_;  // The queries, then the gradient of the result.
  T* result_panel_;
  T* queries_;
  T* grads_;
  T* keys_;
  T* values_;
  T* spare_;
};

template <class T>
void backward(const AttentionInputs& inputs, const Array& grad, const Array& result,
              const Array& statistics, const Array& grad_query, const Array& grad_key,
              const Array& grad_value) {
  BackwardCall<T> call{Problem<T>(inputs),   Heads<T>(grad),       Heads<T>(result),
                       Heads<T>(statistics), Heads<T>(grad_query), Heads<T>(grad_key),
                       Heads<T>(grad_value)};
  std::vector<AttentionTask> tasks = plan_attention_backward(inputs);
  while (!tasks.empty()) {
    run_tasks<T, BackwardWorker<T>>(call, tasks);
    ++call.round;
    std::erase_if(tasks, [&](const AttentionTask& task) { return task.parts == call.round; });
  }
}

}  // namespace crenel::cpu::HWY_NAMESPACE::attend
HWY_AFTER_NAMESPACE();

#endif
