#include "crenel/kernels/cpu/column_blocks.h"

#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {

// Each strip of columns of each segment lies along a line, one step longer than its rows so that
// empty segments count too. It belongs to the thread whose range holds its middle.
void for_each_column_block(const Shape& shape, const Array& offsets, ColumnWork work,
                           FunctionRef<void(const ColumnBlock&)> body) {
  if (numel(shape) == 0) return;
  const int64_t whole[] = {0, shape[1]};
  const int64_t* starts = offsets ? offsets.data<int64_t>() : whole;
  const int64_t count = offsets ? offsets.size(0) - 1 : 1;
  const int64_t width = shape[2];
  const int64_t strips = divide_up(width, work.together);
  const auto place = [&](int64_t s) { return (starts[s] + s) * strips; };

  const auto visit = [&](int64_t sheet, int64_t begin, int64_t end) {
    const auto is_past = [&](const int64_t& start) { return place(&start - starts + 1) <= begin; };
    int64_t s = std::partition_point(starts, starts + count, is_past) - starts;
    for (; s < count && place(s) < end; ++s) {
      const int64_t rows = starts[s + 1] - starts[s];
      const auto column_at = [&](int64_t position) {
        const int64_t past_middle = std::max<int64_t>(position - place(s) - rows / 2, 0);
        return std::min(divide_up(past_middle, rows + 1) * work.together, width);
      };
      const int64_t first = begin <= place(s) ? 0 : column_at(begin);
      const int64_t last = end >= place(s + 1) ? width : column_at(end);
      if (rows > 0 && first < last) body({sheet, s, starts[s], rows, first, last - first});
    }
  };
  parallel_sheets(shape[0], place(count),
                  rows_per_thread(work.cost * std::min(width, work.together)), visit);
}

}  // namespace crenel::cpu
