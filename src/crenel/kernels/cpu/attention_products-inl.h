// The matrix products within one tile of attention.
//
// A tile has a row for each key and a column, which is a lane, for each query. So the softmax needs
// no reduction across lanes, and only the queries and their gradients are ever transposed.

#if defined(CRENEL_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CRENEL_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#undef CRENEL_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#else
#define CRENEL_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>

#include "crenel/kernels/cpu/attention_plan.h"
#include "crenel/kernels/cpu/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::attend {

namespace hn = hwy::HWY_NAMESPACE;
using tile::kLanes;
using tile::Tag;

template <class T>
constexpr int64_t in_whole_vectors(int64_t count) {
  return (count + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
}

template <class T>
struct Rows {
  T* data;
  int64_t stride;
  int64_t width;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row) const { return {(*this)[row], stride, width}; }
};

/// Row i becomes product[i] times the product plus previous[i] times itself.
template <class T>
struct Target {
  Rows<T> rows;
  const T* product;
  const T* previous;  // Null overwrites.

  Target from(int64_t row) const {
    return {rows.from(row), product + row, previous ? previous + row : nullptr};
  }
};

/// The place of a tile within its segment.
struct Window {
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
  bool causal;

  /// How many of its keys the first `count` of its queries see between them.
  int64_t keys_seen_by(int64_t count) const {
    return causal ? std::clamp<int64_t>(first_query + count - first_key, 0, keys) : keys;
  }

  /// How many of its queries come too early to see its key number `key`.
  int64_t queries_before(int64_t key) const {
    return causal ? std::max<int64_t>(first_key + key - first_query, 0) : 0;
  }

  bool has_masked_scores() const { return keys_seen_by(1) < keys; }
};

/// Rows that the next tile will need, fetched a few at a time while this one is multiplied. A
/// head's rows are short and far apart, so the hardware does not foresee them.
template <class T>
class Lookahead {
 public:
  void clear() { ranges_ = 0; }

  /// The rows added last are fetched first. A row no longer than a line is not worth the work.
  void add(const Rows<T>& rows, int64_t count) {
    if (count > 0 && rows.width * sizeof(T) > kLineBytes) pending_[ranges_++] = {rows, count};
  }

  HWY_INLINE void fetch_some() {
    if (ranges_ == 0) return;
    auto [rows, count] = pending_[ranges_ - 1];
    for (int lines = 0; lines < kLinesAtOnce && count > 0; --count, rows = rows.from(1)) {
      const auto start = reinterpret_cast<uintptr_t>(rows.data);
      const uintptr_t end = start + rows.width * sizeof(T);
      for (uintptr_t line = start & ~(kLineBytes - 1); line < end; line += kLineBytes, ++lines) {
        __builtin_prefetch(reinterpret_cast<const void*>(line), /*write=*/0, /*locality=*/2);
      }
    }
    pending_[ranges_ - 1] = {rows, count};
    if (count == 0) --ranges_;
  }

 private:
  static constexpr uintptr_t kLineBytes = 64;
  static constexpr int kLinesAtOnce = 12;
  static constexpr int kMaxRanges = 8;  // The arrays of the backward kernel.

  struct Range {
    Rows<T> rows;
    int64_t count;
  };

  Range pending_[kMaxRanges];
  int ranges_ = 0;
};

/// What a thread needs for its products, apart from their operands.
template <class T>
struct Workspace {
  explicit Workspace(T* spare) : spare(spare) {}

  T* spare;  // Room for any product, in rows of whole vectors.
  Lookahead<T> ahead;
};

/// Reads and writes whole vectors, so up to a vector beyond the width of each row.
template <bool kAdd, class T>
HWY_NOINLINE void multiply_vectors(const tile::Operands<T>& in, int64_t rows,
                                   const Target<T>& target, Workspace<T>& space) {
  const Tag<T> d;
  const int64_t width = target.rows.width;
  for (int64_t row = 0; row < rows; row += tile::kRows) {
    const Target<T> strip = target.from(row);
    tile::Operands<T> part = in;
    part.a += row * in.a_row_stride;
    for (int64_t column = 0; column < width; column += tile::kColumns<T>) {
      space.ahead.fetch_some();
      part.b = in.b + column;
      const int64_t vectors = in_whole_vectors<T>(width - column) / kLanes<T>;
      tile::multiply(part, std::min<int64_t>(tile::kRows, rows - row),
                     std::min<int64_t>(tile::kVectors, vectors),
                     [=](int64_t i, int64_t j, tile::Vector<T> sums) HWY_ATTR {
                       T* out = strip.rows[i] + column + j;
                       sums = hn::Mul(sums, hn::Set(d, strip.product[i]));
                       if constexpr (kAdd) {
                         sums = hn::MulAdd(hn::LoadU(d, out), hn::Set(d, strip.previous[i]), sums);
                       }
                       hn::StoreU(sums, d, out);
                     });
    }
  }
}

template <class T>
HWY_INLINE void multiply_whole(const tile::Operands<T>& in, int64_t rows, const Target<T>& target,
                               Workspace<T>& space) {
  (target.previous ? multiply_vectors<true, T> : multiply_vectors<false, T>)(in, rows, target,
                                                                             space);
}

/// Finishes a row in ever narrower vectors, because masked stores are slow on AMD's CPUs.
template <class D, class T>
HWY_INLINE void merge_row(D d, const T* product, const T* previous, int64_t width, T* out) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  int64_t i = 0;
  for (; i + kCount <= width; i += kCount) {
    auto merged = hn::LoadU(d, product + i);
    if (previous) merged = hn::MulAdd(hn::LoadU(d, out + i), hn::Set(d, *previous), merged);
    hn::StoreU(merged, d, out + i);
  }
  if constexpr (kCount > 1) {
    if (i < width) merge_row(hn::Half<D>(), product + i, previous, width - i, out + i);
  }
}

/// Writes nothing beyond the target's width.
template <class T>
void multiply(const tile::Operands<T>& in, int64_t rows, const Target<T>& target,
              Workspace<T>& space) {
  const int64_t width = target.rows.width;
  if (width % kLanes<T> == 0) return multiply_whole(in, rows, target, space);
  const Rows<T> product{space.spare, in_whole_vectors<T>(width), width};
  multiply_vectors<false, T>(in, rows, {product, target.product, nullptr}, space);
  for (int64_t row = 0; row < rows; ++row) {
    const Target<T> line = target.from(row);
    merge_row(Tag<T>(), product[row], line.previous, width, line.rows.data);
  }
}

/// Sets the entries of a tile that the causal mask hides.
template <class T>
void fill_masked(const Window& window, T value, T* entries) {
  const Tag<T> d;
  for (int64_t key = window.keys_seen_by(1); key < window.keys; ++key) {
    const int64_t hidden = window.queries_before(key);
    for (int64_t query = 0; query < hidden; query += kLanes<T>) {
      T* entry = entries + key * kQueryPanel + query;
      hn::Store(
          hn::IfThenElse(hn::FirstN(d, hidden - query), hn::Set(d, value), hn::Load(d, entry)), d,
          entry);
    }
  }
}

/// How many rows of a product on the diagonal may share one range of terms. They then multiply
/// some of the `count` rows of `operand` by a masked zero, which is harmless unless that is not
/// finite. Either way the finite results have the same bits.
template <class T>
int64_t diagonal_step(const Rows<T>& operand, int64_t count) {
  const Tag<T> d;
  auto zero_or_nan = hn::Zero(d);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t column = 0; column < operand.width; column += kLanes<T>) {
      const auto values = hn::LoadU(d, operand[row] + column);
      zero_or_nan = hn::Or(zero_or_nan, hn::Sub(values, values));
    }
  }
  return hn::AllTrue(d, hn::Eq(zero_or_nan, hn::Zero(d))) ? tile::kRows : 1;
}

/// Fills a tile with the dot products of a row for each key and a transposed panel.
template <class T>
void dot_with_panel(const Window& window, const Rows<T>& by_key, const T* panel, const T* factors,
                    const T* previous, T* entries, Workspace<T>& space) {
  multiply_whole<T>({by_key.data, by_key.stride, 1, panel, kQueryPanel, by_key.width}, window.keys,
                    {{entries, kQueryPanel, window.queries}, factors, previous}, space);
}

/// For each query, the sum of the rows of the keys that it sees, weighted by a tile.
template <class T>
void sum_over_keys(const Window& window, const T* weights, const Rows<T>& by_key,
                   const Target<T>& by_query, Workspace<T>& space) {
  const int64_t shared = window.keys_seen_by(1);
  const int64_t step = window.has_masked_scores()
                           ? diagonal_step(by_key.from(shared), window.keys - shared)
                           : window.queries;
  for (int64_t query = 0; query < window.queries; query += step) {
    const int64_t count = std::min(step, window.queries - query);
    multiply<T>({weights + query, 1, kQueryPanel, by_key.data, by_key.stride,
                 window.keys_seen_by(query + count)},
                count, by_query.from(query), space);
  }
}

/// For each key, the sum of the rows of the queries that see it, weighted by a tile.
template <class T>
void sum_over_queries(const Window& window, const T* weights, const Rows<T>& by_query,
                      const Target<T>& by_key, Workspace<T>& space) {
  const int64_t step =
      window.has_masked_scores() ? diagonal_step(by_query, window.queries) : window.keys;
  for (int64_t key = 0; key < window.keys; key += step) {
    const int64_t first = window.queries_before(key);
    multiply<T>({weights + key * kQueryPanel + first, kQueryPanel, 1, by_query[first],
                 by_query.stride, window.queries - first},
                std::min(step, window.keys - key), by_key.from(key), space);
  }
}

}  // namespace crenel::cpu::HWY_NAMESPACE::attend
HWY_AFTER_NAMESPACE();

#endif
