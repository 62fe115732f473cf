// An element is sorted as one unsigned integer, its *entry*: a key that orders as the element does
// in the upper half, and its position in the lower. No two are equal, so every method is stable.
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "crenel/kernels/cpu/column_blocks.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/order.h"
#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {
namespace {

constexpr int64_t kMostToInsert = 24;

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <class T>
using Entry = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

template <class T>
Key<T> key_of(T x) {
  constexpr int kTop = 8 * sizeof(T) - 1;
  constexpr Key<T> kSign = Key<T>{1} << kTop;
  const auto bits = std::bit_cast<Key<T>>(x + T{0});  // Adding zero turns -0 into 0.
  if constexpr (std::is_integral_v<T>) return bits ^ kSign;
  return std::isnan(x) ? ~Key<T>{0} : bits ^ (-(bits >> kTop) | kSign);
}

/// One line of the input along dim 1.
template <class T>
struct Column {
  static constexpr int kKeyShift = 8 * sizeof(T);

  Entry<T> operator[](int64_t n) const {
    return Entry<T>{key_of(first[n * stride]) ^ flip} << kKeyShift | static_cast<Key<T>>(n);
  }
  static int64_t position(Entry<T> entry) { return static_cast<Key<T>>(entry); }

  const T* first;
  int64_t stride;
  Key<T> flip;  // All ones to descend.
};

/// Sorts by key, a byte at a time, and keeps ties in order. The result is in one of the buffers.
template <class E>
E* radix_sort(E* entries, E* spare, int64_t count) {
  constexpr int kBytes = sizeof(E) / 2;
  const auto key = [](E entry) { return static_cast<uint64_t>(entry >> 8 * kBytes); };
  // Counted from the least, integers of both signs still share their upper bytes.
  const uint64_t least = key(*std::min_element(entries, entries + count));
  const auto digit = [=](E entry, int byte) { return (key(entry) - least) >> 8 * byte & 255; };
  int64_t counts[kBytes][256] = {};
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 8
    for (int byte = 0; byte < kBytes; ++byte) ++counts[byte][digit(entries[i], byte)];
  }
  for (int byte = 0; byte < kBytes; ++byte) {
    if (counts[byte][0] == count) continue;
    E* places[256] = {spare};
    for (int value = 1; value < 256; ++value) {
      places[value] = places[value - 1] + counts[byte][value - 1];
    }
    for (int64_t i = 0; i < count; ++i) *places[digit(entries[i], byte)]++ = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

/// Leaves the `count` least of `size` entries in `best`, in order. An entry passes all that are
/// held, which for a few is quicker than a branch that cannot be predicted.
template <class T>
void insert_least(const Column<T>& column, int64_t size, int64_t count, Entry<T>* best) {
  for (int64_t n = 0; n < size; ++n) {
    Entry<T> entry = column[n];
    if (n >= count && entry > best[count - 1]) continue;
    for (int64_t k = 0; k < std::min(n, count); ++k) {
      const Entry<T> held = best[k];
      best[k] = held < entry ? held : entry;
      entry ^= held ^ best[k];
    }
    if (n < count) best[n] = entry;
  }
}

/// Leaves the `count` least of `size` entries at the start of `best`, in no order. Whenever `best`
/// is full it is cut back, and from then on only what beats the cut gets in.
template <class T>
void keep_least(const Column<T>& column, int64_t size, int64_t count, Entry<T>* best,
                int64_t capacity) {
  auto bound = ~Entry<T>{0};
  int64_t held = 0;
  for (int64_t n = 0; n < size; ++n) {
    const Entry<T> entry = column[n];
    if (entry >= bound) continue;
    best[held++] = entry;
    if (held < capacity) continue;
    std::nth_element(best, best + count - 1, best + held);
    bound = best[count - 1];
    held = count;
  }
  if (held > count) std::nth_element(best, best + count - 1, best + held);
}

/// Calls `body(column, block, b, scratch)` for column b of each block, with room for
/// `scratch_size(block.rows)` entries.
template <class Size, class Body>
void for_each_column(const Array& input, const Array& offsets, bool descending,
                     const Size& scratch_size, const Body& body) {
  const bool fits_half_an_entry = input.size(1) <= std::numeric_limits<uint32_t>::max();
  const DType compute = is_floating(input.dtype()) && !fits_half_an_entry
                            ? DType::Float64
                            : compute_dtype(input.dtype());
  const Array source = input.dtype() == compute ? input : converted_copy(input, compute);
  const auto run = [&]<class T>(T) {
    const auto each = [&](const ColumnBlock& block) {
      Entry<T> few[256];
      const int64_t size = scratch_size(block.rows);
      const Array many = size > std::ssize(few) ? Array::empty({size, 2}, compute) : Array();
      for (int64_t b = 0; b < block.columns; ++b) {
        const Column<T> column{block.in<T>(source) + b * source.stride(2), source.stride(1),
                               descending ? ~Key<T>{0} : 0};
        body(column, block, b, many ? many.data<Entry<T>>() : few);
      }
    };
    for_each_column_block(source.shape(), offsets, {.cost = 8, .together = 1}, each);
  };
  compute == DType::Int64 ? run(int64_t{}) : with_real_type(compute, run);
}

}  // namespace

void arg_sort(bool descending, std::optional<int64_t> wanted, const Array& input,
              const Array& offsets, const Array& out) {
  if (out.numel() == 0) return;
  const int64_t width = out.size(2);
  const auto filters = [&](int64_t size) { return wanted.value_or(size) < size / 4; };
  const auto capacity = [&](int64_t size) {
    return 2 * (filters(size) ? wanted.value_or(size) : size);
  };
  const auto sort = [&]<class T>(const Column<T>& column, const ColumnBlock& block, int64_t b,
                                 Entry<T>* entries) {
    const int64_t size = block.rows;
    const int64_t count = wanted.value_or(size);
    if (count <= kMostToInsert) {
      insert_least(column, size, count, entries);
    } else if (filters(size) || size < int64_t{16 * sizeof(T)}) {
      keep_least(column, size, count, entries, capacity(size));
      std::sort(entries, entries + count);
    } else {
      for (int64_t n = 0; n < size; ++n) entries[n] = column[n];
      entries = radix_sort(entries, entries + size, size);
    }
    auto* positions = block.at<int64_t>(out, wanted ? block.segment * count : block.first_row) + b;
    for (int64_t k = 0; k < count; ++k) positions[k * width] = column.position(entries[k]);
  };
  for_each_column(input, offsets, descending, capacity, sort);
}

void arg_select(const Array& input, const Array& ranks, const Array& offsets, const Array& out) {
  const auto select = [&](const auto& column, const ColumnBlock& block, int64_t b, auto* entries) {
    for (int64_t n = 0; n < block.rows; ++n) entries[n] = column[n];
    auto* wanted = entries + block.at<int64_t>(ranks, block.segment)[b * ranks.stride(2)];
    std::nth_element(entries, wanted, entries + block.rows);
    block.at<int64_t>(out, block.segment)[b] = column.position(*wanted);
  };
  for_each_column(input, offsets, false, std::identity(), select);
}

}  // namespace crenel::cpu
