// The kernels whose every output row is a copy of an input row.
#include <cstring>

#include "crenel/kernels/cpu/convert.h"
#include "crenel/kernels/cpu/kernels.h"
#include "crenel/kernels/cpu/row_ids.h"

namespace crenel::cpu {
namespace {

/// Sets `places[i]` to the element at which the source of output row `first + i` starts.
using Locate = FunctionRef<void(int64_t first, int64_t count, int64_t* places)>;

/// Where some rows of one strip of columns come from and go to. Steps count bytes.
struct Batch {
  const std::byte* source;
  int64_t element_size;
  const int64_t* places;
  int64_t count;
  std::byte* out;
  int64_t out_step;
};

template <class CopyRow>
void for_each_in(Batch batch, const CopyRow& copy_row) {
  for (int64_t i = 0; i < batch.count; ++i) {
    copy_row(batch.source + batch.places[i] * batch.element_size, batch.out + i * batch.out_step);
  }
}

template <size_t kBytes>
void copy_fixed(const Batch& batch) {
  for_each_in(batch, [](const std::byte* from, std::byte* to) { std::memcpy(to, from, kBytes); });
}

void copy_contiguous(const Batch& batch, int64_t bytes) {
  switch (bytes) {
    case 1: return copy_fixed<1>(batch);
    case 2: return copy_fixed<2>(batch);
    case 4: return copy_fixed<4>(batch);
    case 8: return copy_fixed<8>(batch);
    case 16: return copy_fixed<16>(batch);
    default:
      for_each_in(batch,
                  [=](const std::byte* from, std::byte* to) { std::memcpy(to, from, bytes); });
  }
}

void copy_rows(const Array& source, const Array& out, Locate locate) {
  if (out.numel() == 0) return;
  constexpr int64_t kBatchRows = 256;
  const int64_t width = out.size(-1);
  const int64_t size = itemsize(out.dtype());
  const int64_t stride = source.stride(-1);
  const int64_t strips = divide_up(width, kElementsPerThread);
  const int64_t strip = divide_up(width, strips);
  const auto copy_strip = [&](int64_t sheet, int64_t begin, int64_t end) {
    const int64_t column = std::min(sheet * strip, width);
    const int64_t columns = std::min(strip, width - column);
    int64_t places[kBatchRows];
    for (int64_t first = begin; first < end; first += kBatchRows) {
      const Batch batch{.source = source.data() + column * stride * size,
                        .element_size = size,
                        .places = places,
                        .count = std::min(kBatchRows, end - first),
                        .out = out.data() + (first * width + column) * size,
                        .out_step = width * size};
      locate(first, batch.count, places);
      if (stride == 1 || columns == 1) {
        copy_contiguous(batch, columns * size);
      } else {
        const Converter gather = converter(out.dtype(), out.dtype());
        for_each_in(batch, [&](const std::byte* from, std::byte* to) {
          gather(from, stride, to, 1, columns);
        });
      }
    }
  };
  parallel_sheets(strips, out.numel() / width, rows_per_thread(strip + 4), copy_strip);
}

}  // namespace

void segment_repeat(const Array& rows, const Array& offsets, const Array& out) {
  const int64_t* starts = offsets.data<int64_t>();
  const int64_t stride = rows.stride(0);
  copy_rows(rows, out, [&](int64_t first, int64_t count, int64_t* places) {
    int64_t segment = std::upper_bound(starts, starts + rows.size(0), first) - starts - 1;
    for (int64_t done = 0; done < count; ++segment) {
      const int64_t end = std::min(count, starts[segment + 1] - first);
      for (; done < end; ++done) places[done] = segment * stride;
    }
  });
}

void take_rows(const Array& table, const Array& ids, const Array& out) {
  check_ids(ids, table.size(1));
  const int64_t per_group = ids.size(1);
  const int64_t id_step = ids.stride(1);
  const int64_t group_stride = table.stride(0);
  const int64_t row_stride = table.stride(1);
  copy_rows(table, out, [&](int64_t first, int64_t count, int64_t* places) {
    for (int64_t g = first / per_group, m = first % per_group, done = 0; done < count; ++g, m = 0) {
      const int64_t* group = row<int64_t>(ids, g);
      const int64_t end = std::min(count, done + per_group - m);
      for (; done < end; ++done, ++m) {
        places[done] = g * group_stride + group[m * id_step] * row_stride;
      }
    }
  });
}

}  // namespace crenel::cpu
