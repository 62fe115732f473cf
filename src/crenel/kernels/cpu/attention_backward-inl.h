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
        queries_(scratch.take(kQueryPanel, problem_.query.width())),
        grads_(scratch.take(kQueryPanel, problem_.value.width())),
        keys_(scratch.take(kKeyBlock, problem_.key.width())),
        values_(scratch.take(kKeyBlock, problem_.value.width())),
        space_(scratch.take(kKeyBlock, widest())) {}

  void run(const AttentionTask& task, int64_t group) {
    const int64_t heads = problem_.heads_per_key();
    problem_.for_each_place(task, group, true, [&](const Place& at, const Place* next) {
      differentiate(task, at, next, heads);
    });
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

  void expect_queries(const Place& at, int64_t first) {
    expect_panel(space_.ahead, at, first,
                 {&call_.grad_query, &call_.result, &call_.grad, &problem_.query});
  }

  void expect_keys(const Place& at, int64_t first) {
    expect_block(space_.ahead, at, first,
                 {&call_.grad_key, &call_.grad_value, &problem_.value, &problem_.key});
  }

  /// This round's work on the `heads` heads that share a key head, from the one at `first`.
  HWY_NOINLINE void differentiate(const AttentionTask& task, const Place& first, const Place* next,
                                  int64_t heads) {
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
    const int64_t query_step = task.parts * kQueryPanel;
    const int64_t first_key = task.part * kKeyBlock;
    const int64_t key_step = task.parts * kKeyBlock;
    const bool read_often = first.queries * heads > kQueryPanel;
    for (int64_t key = first_key; key < first.keys; key += key_step) {
      const int64_t count = std::min(kKeyBlock, first.keys - key);
      const Rows<T> keys =
          problem_.key.readable(problem_.key.by_key(first).from(key), count, read_often, keys_);
      const Rows<T> values = problem_.value.readable(problem_.value.by_key(first).from(key), count,
                                                     read_often, values_);
      for (Place at = first; at.head < first.head + heads; ++at.head) {
        for (int64_t query = first_query; query < at.queries; query += query_step) {
          const Window window = problem_.window(at, query, key);
          if (window.keys == 0) continue;

          space_.ahead.clear();
          if (query + query_step < at.queries) {
            expect_queries(at, query + query_step);
          } else if (key + key_step < at.keys) {
            expect_keys(at, key + key_step);
            expect_queries(at, first_query);
          } else if (next) {
            expect_keys(*next, first_key);
            expect_queries(*next, first_query);
          }

          const bool first_for_keys = overwrite_keys && at.head == first.head && query == 0;
          add_tile(at, window, keys, values, overwrite_queries && key == 0, first_for_keys);
        }
      }
    }
  }

  void add_tile(const Place& at, const Window& window, const Rows<T>& keys, const Rows<T>& values,
                bool first_for_queries, bool first_for_keys) {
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
    problem_.compute_scores(at, window, keys, panel_, weights_, space_);
    transpose_panel(grads, window.queries, panel_);
    dot_with_panel<T>(window, values, panel_, ones, nullptr, grad_scores_, space_);
    differentiate_softmax(window, in_panel(call_.statistics), grads, in_panel(call_.result),
                          problem_.compute_dropout(at, window, dropout_));
    // A query whose row is NaN has made these NaN too.
    fill_masked(window, T{0}, weights_);
    fill_masked(window, T{0}, grad_scores_);

    const T* previous = first_for_keys ? nullptr : ones;
    sum_over_queries<T>(window, weights_, grads,
                        {call_.grad_value.by_key(at).from(window.first_key), ones, previous},
                        space_);
    sum_over_queries<T>(
        window, grad_scores_, queries,
        {call_.grad_key.by_key(at).from(window.first_key), problem_.scales, previous}, space_);
    sum_over_keys<T>(
        window, grad_scores_, keys,
        {in_panel(call_.grad_query), problem_.scales, first_for_queries ? nullptr : ones}, space_);
  }

  /// The weighted mean, over all keys, of the gradients of a query's weights is grad . result.
  static T mean_grad_weight(const T* grad, const T* result, int64_t width) {
    const Tag<T> d;
    auto sums = hn::Zero(d);
    int64_t i = 0;
    for (; i + kLanes<T> <= width; i += kLanes<T>) {
      sums = hn::MulAdd(hn::LoadU(d, grad + i), hn::LoadU(d, result + i), sums);
    }
    if (i < width) {
      sums = hn::MulAdd(load_first(d, grad + i, width - i), load_first(d, result + i, width - i),
                        sums);
    }
    return hn::GetLane(hn::SumOfLanes(d, sums));
  }

  /// Turns the scores into weights after dropout, and the gradient of those into that of the
  /// scores.
  void differentiate_softmax(const Window& window, const Rows<T>& statistics, const Rows<T>& grads,
                             const Rows<T>& results, const T* dropout) const {
    HWY_ALIGN T shifts[kQueryPanel] = {};
    HWY_ALIGN T inverse_sums[kQueryPanel] = {};
    HWY_ALIGN T means[kQueryPanel] = {};
    for (int64_t query = 0; query < window.queries; ++query) {
      shifts[query] = statistics[query][0];
      inverse_sums[query] = statistics[query][1];
      means[query] = mean_grad_weight(grads[query], results[query], grads.width);
    }

    const Tag<T> d;
    T* const weights = weights_;
    T* const grad_scores = grad_scores_;
    const int64_t end = window.keys * kQueryPanel;
    for (int64_t query = 0; query < window.queries; query += kLanes<T>) {
      const auto shift = hn::Load(d, shifts + query);
      const auto inverse_sum = hn::Load(d, inverse_sums + query);
      const auto mean = hn::Load(d, means + query);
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
  T* queries_;
  T* grads_;
  T* keys_;
  T* values_;
  Workspace<T> space_;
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
