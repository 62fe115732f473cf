// Attention with an online softmax: after each block of keys, the output holds the result for the
// keys so far. A query's statistics are what was subtracted from its scores, and the inverse of the
// sum of their exponentials. Both are 0 if it saw no key.

#if defined(CRENEL_KERNELS_CPU_ATTENTION_FORWARD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_ATTENTION_FORWARD_INL_H_
#undef CRENEL_KERNELS_CPU_ATTENTION_FORWARD_INL_H_
#else
#define CRENEL_KERNELS_CPU_ATTENTION_FORWARD_INL_H_
#endif

#include <hwy/highway.h>

#include "crenel/kernels/cpu/attention_tile-inl.h"
#include "crenel/kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::attend {

/// The softmax of a panel of queries over the keys so far.
template <class T>
struct RunningSoftmax {
  HWY_ALIGN T maximum[kQueryPanel];
  HWY_ALIGN T sum[kQueryPanel];
  HWY_ALIGN T shift[kQueryPanel];
  HWY_ALIGN T inverse_sum[kQueryPanel];
  HWY_ALIGN T earlier_share[kQueryPanel];  // Of the sum, from before the last tile.

  /// Turns a tile of scores into weights that lack only the factor `inverse_sum`.
  void absorb(const Window& window, const T* dropout, T* scores) {
    const Tag<T> d;
    const auto lowest = hn::Set(d, kMinusInfinity<T>);
    const bool first = window.first_key == 0;
    const int64_t end = window.keys * kQueryPanel;
    for (int64_t query = 0; query < window.queries; query += kLanes<T>) {
      // Max may drop a NaN, but the sum keeps it.
      const auto earlier_top = first ? lowest : hn::Load(d, maximum + query);
      auto top = earlier_top;
      for (int64_t i = query; i < end; i += kQueryPanel)
        top = hn::Max(hn::Load(d, scores + i), top);
      const auto offset = hn::IfThenZeroElse(hn::Eq(top, lowest), top);

      auto total = hn::Zero(d);
      for (int64_t i = query; i < end; i += kQueryPanel) {
        const auto weight = exp_nonpositive(d, hn::Sub(hn::Load(d, scores + i), offset));
        total = hn::Add(total, weight);
        hn::Store(dropout ? hn::Mul(weight, hn::Load(d, dropout + i)) : weight, d, scores + i);
      }

      const auto earlier = first ? hn::Zero(d)
                                 : hn::Mul(hn::Load(d, sum + query),
                                           exp_nonpositive(d, hn::Sub(earlier_top, offset)));
      total = hn::Add(total, earlier);
      const auto inverse =
          hn::IfThenZeroElse(hn::Eq(total, hn::Zero(d)), hn::Div(hn::Set(d, T{1}), total));
      hn::Store(top, d, maximum + query);
      hn::Store(total, d, sum + query);
      hn::Store(offset, d, shift + query);
      hn::Store(inverse, d, inverse_sum + query);
      hn::Store(hn::Mul(earlier, inverse), d, earlier_share + query);
    }
  }
};

template <class T>
struct ForwardCall {
  Problem<T> problem;
  Heads<T> out;
  Heads<T> statistics;
};

template <class T>
class ForwardWorker {
 public:
  ForwardWorker(const ForwardCall<T>& call, Scratch<T>& scratch)
      : call_(call),
        problem_(call.problem),
        scores_(scratch.take(kKeyBlock, kQueryPanel)),
        dropout_(scratch.take(kKeyBlock, kQueryPanel)),
        query_panels_(scratch.take(kQueries, problem_.query.width())),
        keys_(scratch.take(kKeyBlock, problem_.key.width())),
        values_(scratch.take(kKeyBlock, problem_.value.width())),
        space_(scratch.take(kQueryPanel, problem_.value.width())) {}

  void run(const AttentionTask& task, int64_t group) {
    problem_.for_each_place(task, group, false, [&](const Place& at, const Place* next) {
      attend(at, next, task.part * kQueries, std::min(at.queries, (task.part + 1) * kQueries));
    });
  }

 private:
  static constexpr int64_t kQueries = kForwardPanels * kQueryPanel;

  void expect_queries(const Place& at, int64_t first) {
    expect_panel(space_.ahead, at, first, {&call_.out, &problem_.query});
  }

  void expect_keys(const Place& at, int64_t first) {
    expect_block(space_.ahead, at, first, {&problem_.value, &problem_.key});
  }

  /// Computes queries [begin, end) of a segment.
  HWY_NOINLINE void attend(const Place& at, const Place* next, int64_t begin, int64_t end) {
    RunningSoftmax<T> softmaxes[kForwardPanels];
    const int64_t seen = problem_.inputs.causal ? std::min(at.keys, end) : at.keys;
    const bool read_often = end - begin > kQueryPanel;
    // The first tile is taken even if it has no keys, and then writes zeros.
    for (int64_t first_key = 0; first_key == 0 || first_key < seen; first_key += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, seen - first_key);
      const Rows<T> keys =
          problem_.key.readable(problem_.key.by_key(at).from(first_key), count, read_often, keys_);
      const Rows<T> values = problem_.value.readable(problem_.value.by_key(at).from(first_key),
                                                     count, read_often, values_);
      for (int64_t query = begin; query < end; query += kQueryPanel) {
        const Window window = problem_.window(at, query, first_key);
        if (window.keys == 0 && first_key > 0) continue;

        space_.ahead.clear();
        if (query + kQueryPanel < end) {
          if (first_key == 0) expect_queries(at, query + kQueryPanel);
        } else if (first_key + kKeyBlock < seen) {
          expect_keys(at, first_key + kKeyBlock);
        } else if (next) {
          expect_keys(*next, 0);
          expect_queries(*next, begin);
        }

        T* panel = query_panels_ + (query - begin) * problem_.query.width();
        if (first_key == 0) {
          transpose_panel(problem_.query.by_query(at).from(query), window.queries, panel);
        }
        RunningSoftmax<T>& softmax = softmaxes[(query - begin) / kQueryPanel];
        problem_.compute_scores(at, window, keys, panel, scores_, space_);
        softmax.absorb(window, problem_.compute_dropout(at, window, dropout_), scores_);
        sum_over_keys<T>(window, scores_, values,
                         {call_.out.by_query(at).from(query), softmax.inverse_sum,
                          first_key > 0 ? softmax.earlier_share : nullptr},
                         space_);
      }
    }
    for (int64_t query = begin; query < end; query += kQueryPanel) {
      const RunningSoftmax<T>& softmax = softmaxes[(query - begin) / kQueryPanel];
      const Rows<T> statistics = call_.statistics.by_query(at).from(query);
      for (int64_t i = 0; i < std::min(kQueryPanel, end - query); ++i) {
        statistics[i][0] = softmax.shift[i];
        statistics[i][1] = softmax.inverse_sum[i];
      }
    }
  }

  const ForwardCall<T>& call_;
  const Problem<T>& problem_;
  T* scores_;
  T* dropout_;
  T* query_panels_;
  T* keys_;
  T* values_;
  Workspace<T> space_;
};

template <class T>
void forward(const AttentionInputs& inputs, const Array& out, const Array& statistics) {
  const ForwardCall<T> call{Problem<T>(inputs), Heads<T>(out), Heads<T>(statistics)};
  run_tasks<T, ForwardWorker<T>>(call, plan_attention(inputs));
}

}  // namespace crenel::cpu::HWY_NAMESPACE::attend
HWY_AFTER_NAMESPACE();

#endif
