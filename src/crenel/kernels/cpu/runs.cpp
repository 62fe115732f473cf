// The kernels that work on runs of consecutive rows.
#include <cstring>

#include "crenel/kernels/cpu/index_kernels.h"
#include "crenel/kernels/cpu/kernels.h"
#include "crenel/kernels/cpu/rows.h"
#include "crenel/kernels/cpu/strided_loop.h"

namespace crenel::cpu {
namespace {

/// The rows [.., F] of [G, A, N, F], from this place on.
Plane rows_from(const Array& array, int64_t place, int64_t a) {
  const int64_t at = place / array.size(2) * array.stride(0) + a * array.stride(1) +
                     place % array.size(2) * array.stride(2);
  return {array.data() + at * itemsize(array.dtype()), array.dtype(), array.stride(2),
          array.stride(3)};
}

/// `to` is contiguous.
void copy_block(const Plane& from, const Plane& to, int64_t rows, int64_t width) {
  const int64_t step = width == 1 ? from.row_stride : from.column_stride;
  if (from.row_stride != step * width) return convert_plane(from, to, rows, width);
  convert_plane({from.data, from.dtype, 0, step}, {to.data, to.dtype, 0, 1}, 1, rows * width);
}

}  // namespace

void copy_runs(const Array& source, const Runs& runs, const Array& filler, const Array& out) {
  if (out.numel() == 0) return;
  const int64_t* const from = runs.from.data<int64_t>();
  const int64_t* const to = runs.to.data<int64_t>();
  const int64_t* const lengths = runs.lengths.data<int64_t>();
  const int64_t count = runs.lengths.numel();
  const int64_t width = out.size(3);
  const int64_t size = itemsize(out.dtype());
  const bool fills_zeros = std::all_of(filler.data(), filler.data() + size,
                                       [](std::byte b) { return b == std::byte(); });

  const auto copy_share = [&](int64_t sheet, int64_t begin, int64_t end) {
    const int64_t a = sheet % out.size(1);
    const int64_t first = sheet / out.size(1) * out.size(2);
    int64_t at = first + begin;
    const auto fill_up_to = [&](int64_t stop) {
      if (stop <= at) return;
      const Plane gap = rows_from(out, at, a);
      if (fills_zeros) {
        std::memset(gap.data, 0, (stop - at) * width * size);
      } else {
        copy_block({filler.data(), filler.dtype(), 0, 0}, gap, stop - at, width);
      }
      at = stop;
    };
    const int64_t last_begun = std::upper_bound(to, to + count, at) - to - 1;
    for (int64_t r = std::max<int64_t>(last_begun, 0); r < count && to[r] < first + end; ++r) {
      fill_up_to(to[r]);
      const int64_t stop = std::min(to[r] + lengths[r], first + end);
      if (stop <= at) continue;
      copy_block(rows_from(source, from[r] + at - to[r], a), rows_from(out, at, a), stop - at,
                 width);
      at = stop;
    }
    fill_up_to(first + end);
  };
  parallel_sheets(out.size(0) * out.size(1), out.size(2), rows_per_thread(width), copy_share);
}

void locate_rows(const Array& spans, const Array& components, const Array& positions, IdRule rule,
                 const Array& out) {
  const int64_t count = spans.size(1);
  const int64_t* const starts = spans.data<int64_t>();
  const int64_t* const lengths = starts + count;
  const auto locate = [&](int64_t component, int64_t position) {
    const int64_t i = component < 0 && rule.wraps ? component + count : component;
    if (i < 0 || i >= count) {
      fail(rule.error, "index ", component, " is out of bounds for ", count, " components.");
    }
    const int64_t k = position < 0 && rule.wraps ? position + lengths[i] : position;
    if (k < 0 || k >= lengths[i]) {
      fail(rule.error, "index ", position, " is out of bounds for component ", i, ", of length ",
           lengths[i], ".");
    }
    return starts[i] + k;
  };
  const auto locate_block = [&](const Block& block) {
    const auto& [to, outer, inner, unused] = block.planes;
    for (int64_t r = 0; r < block.rows; ++r) {
      for (int64_t c = 0; c < block.columns; ++c) {
        to.row<int64_t>(r)[c * to.column_stride] =
            locate(outer.row<int64_t>(r)[c * outer.column_stride],
                   inner.row<int64_t>(r)[c * inner.column_stride]);
      }
    }
  };
  const Array* const inputs[] = {&components, &positions};
  try {
    for_each_block(inputs, out, kElementsPerThread, locate_block);
  } catch (const Error&) {
    // Raised again by one thread, so that the message does not depend on their number.
    for_each_block(inputs, out, out.numel(), locate_block);
  }
}

void pointwise_by_segment(PointwiseOp op, DType compute, std::span<const Array* const> inputs,
                          const Array& offsets, int64_t dim, const Array& out) {
  const int64_t* const starts = offsets.data<int64_t>();
  const auto run_share = [&](int64_t begin, int64_t end) {
    int64_t segment = std::upper_bound(starts, starts + offsets.numel(), begin) - starts - 1;
    std::array<Array, kMaxOperands> parts;
    std::array<const Array*, kMaxOperands> operands;
    for (; begin < end; ++segment) {
      const int64_t length = std::min(end, starts[segment + 1]) - begin;
      for (size_t k = 0; k < inputs.size(); ++k) {
        const Array& input = *inputs[k];
        parts[k] =
            input.dim() > out.dim() ? input.select(0, segment) : input.slice(dim, begin, length);
        operands[k] = &parts[k];
      }
      pointwise(op, compute, {operands.data(), inputs.size()}, out.slice(dim, begin, length));
      begin += length;
    }
  };
  parallel_for(out.size(dim), rows_per_thread(out.numel() / out.size(dim)), run_share);
}

}  // namespace crenel::cpu
