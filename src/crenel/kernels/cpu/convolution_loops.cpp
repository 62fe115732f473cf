#include "crenel/kernels/cpu/convolution_loops.h"

#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/convolution_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "crenel/kernels/cpu/gemm_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE {
namespace {

using conv::Range;
using conv::Rows;
using conv::Update;
using tile::kColumns;
using tile::kLanes;

// Planes are written in address order, so these may store up to a vector past their end.

template <class T>
HWY_INLINE void write_zeros(int64_t count, T* target) {
  const tile::Tag<T> d;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    hn::StoreU(hn::Zero(d), d, target + i);
    HWY_FENCE;  // Or the loop, which seldom repeats, becomes a call of memset.
  }
}

template <class T>
HWY_INLINE void write_run(const T* source, int64_t ahead, int64_t step, int64_t count, T* target) {
  const tile::Tag<T> d;
  int64_t i = 0;
  if (step == 1) {
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
      __builtin_prefetch(source + ahead + i);
      hn::StoreU(hn::LoadU(d, source + i), d, target + i);
    }
    if (i < count) hn::StoreU(load_first(d, source + i, count - i), d, target + i);
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if (step == 2) {
    for (; i < count; i += kLanes<T>) {
      const int64_t left = 2 * (count - i) - 1;
      const auto part = [&](int64_t skipped) HWY_ATTR {
        const T* from = source + 2 * i + skipped;
        if (left - skipped >= kLanes<T>) return hn::LoadU(d, from);
        return left > skipped ? load_first(d, from, left - skipped) : hn::Zero(d);
      };
      hn::StoreU(hn::ConcatEven(d, part(kLanes<T>), part(0)), d, target + i);
    }
  }
#endif
  for (; i < count; ++i) target[i] = source[i * step];
}

/// The outputs among `outputs` for which `tap` meets the input and not the padding.
HWY_INLINE Range inside(const conv::Axis& axis, int64_t tap, Range outputs) {
  const auto first_at = [&](int64_t input) {
    const int64_t distance = input - axis.met_by(0, tap);
    const int64_t output = axis.stride == 1 ? distance : divide_up(distance, axis.stride);
    return std::clamp(output, outputs.first, outputs.end());
  };
  const int64_t first = first_at(0);
  return {first, first_at(axis.inputs) - first};
}

/// For each line of a plane, where its row of the input starts in a channel, or kPadding.
using Lines = SmallVector<int64_t, 128>;
constexpr int64_t kPadding = -1;

void find_lines(const conv::Plan& plan, const Array& input, const conv::Box& box, int64_t depth_tap,
                int64_t height_tap, Lines& lines) {
  const conv::Axis& depth = plan.staged_axes()[conv::kDepth];
  const conv::Axis& height = plan.staged_axes()[conv::kHeight];
  lines.resize((box.height.size + plan.halo()) * box.samples.size * box.depth.size);
  int64_t* line = lines.data();
  const int64_t* strides = input.strides().data();
  for (int64_t row = box.height.first; row < box.height.end() + plan.halo(); ++row) {
    const int64_t y = height.met_by(row, height_tap);
    for (int64_t n = box.samples.first; n < box.samples.end(); ++n) {
      for (int64_t slab = box.depth.first; slab < box.depth.end(); ++slab) {
        const int64_t z = depth.met_by(slab, depth_tap);
        const bool is_inside = y >= 0 && y < height.inputs && z >= 0 && z < depth.inputs;
        *line++ = is_inside ? n * strides[0] + z * strides[3] + y * strides[4] : kPadding;
      }
    }
  }
}

/// What each line holds: `count` inputs, `step` apart from `first` on, between zeros.
struct Line {
  int64_t before;
  int64_t count;
  int64_t after;
  int64_t first;
  int64_t step;
};

/// kStep is the line's, or 0 for any. The next channel, `ahead` of this one, is fetched meanwhile.
template <int kStep, class T>
HWY_NOINLINE void stage_plane(const T* channel, int64_t ahead, std::span<const int64_t> starts,
                              const Line line, T* target) {
  const int64_t width = line.before + line.count + line.after;
  for (const int64_t start : starts) {
    if (start == kPadding) {
      write_zeros(width, target);
    } else {
      const T* source = channel + start + line.first;
      write_zeros(line.before, target);
      write_run(source, ahead, kStep == 0 ? line.step : kStep, line.count, target + line.before);
      write_zeros(line.after, target + width - line.after);
    }
    target += width;
  }
  write_zeros(1, target);
}

template <class T>
void stage(const conv::Plan& plan, const Array& input, int64_t group, const conv::Box& box,
           Range planes, Rows<T> staged) {
  const auto& [depth, height, width] = plan.staged_axes();
  const int64_t taps = depth.taps * height.taps * width.taps;
  const auto copy = width.stride == 1 ? stage_plane<1, T> : stage_plane<0, T>;
  Lines lines;
  for (int64_t first = 0; first < std::min(planes.size, taps); ++first) {
    const int64_t tap = (planes.first + first) % taps;
    const int64_t row = tap / width.taps;
    const int64_t column = tap % width.taps;
    if (first == 0 || column == 0) {
      find_lines(plan, input, box, row / height.taps, row % height.taps, lines);
    }
    const Range run = inside(width, column, box.width);
    const Line line{run.first - box.width.first, run.size, box.width.end() - run.end(),
                    run.size > 0 ? width.met_by(run.first, column) : 0, width.stride};
    const T* channel =
        input.data<T>() + group * input.stride(1) + (planes.first + first) / taps * input.stride(2);
    for (int64_t plane = first; plane < planes.size; plane += taps, channel += input.stride(2)) {
      copy(channel, input.stride(2), {lines.begin(), lines.end()}, line, staged[plane]);
    }
  }
}

/// The first columns of a lone row, for which a tile would wait on its few chains of sums.
/// Returns how many.
template <class T>
int64_t multiply_row(const Update<T> update) {
  constexpr int kChains = 8;
  const tile::Tag<T> d;
  int64_t column = 0;
  for (; column + kChains * kLanes<T> <= update.columns; column += kChains * kLanes<T>) {
    tile::Vector<T> sums[kChains];
    HWY_UNROLL(8)
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t k = 0; k < update.depth; ++k) {
      const auto factor = hn::Set(d, update.a.data[k]);
      HWY_UNROLL(8)
      for (int i = 0; i < kChains; ++i) {
        sums[i] = hn::MulAdd(factor, hn::LoadU(d, update.b[k] + column + i * kLanes<T>), sums[i]);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kChains; ++i) {
      T* total = update.sums.data + column + i * kLanes<T>;
      hn::StoreU(hn::Add(sums[i], hn::LoadU(d, total)), d, total);
    }
  }
  return column;
}

template <class T>
HWY_NOINLINE void multiply_tile(const tile::Operands<T>& in, int64_t rows, int64_t vectors,
                                Rows<T> totals) {
  const tile::Tag<T> d;
  tile::multiply(in, rows, vectors, [&](int64_t row, int64_t column, auto sums) HWY_ATTR {
    hn::StoreU(hn::Add(sums, hn::LoadU(d, totals[row] + column)), d, totals[row] + column);
  });
}

/// A panel of b stays in the first-level cache while all of a passes it.
template <class T>
void multiply(const Update<T>& update) {
  int64_t column = update.rows == 1 ? multiply_row(update) : 0;
  for (; column < update.columns; column += kColumns<T>) {
    const int64_t vectors = divide_up(update.columns - column, kLanes<T>);
    for (int64_t row = 0; row < update.rows; row += tile::kRows) {
      multiply_tile<T>({update.a[row], update.a.stride, 1, update.b.data + column, update.b.stride,
                        update.depth},
                       std::min<int64_t>(tile::kRows, update.rows - row), vectors,
                       update.sums.from(row, column));
    }
  }
}

template <class T>
void multiply_column(const Update<T>& update) {
  for (int64_t row = 0; row < update.rows; ++row) {
    *update.sums[row] += tile::dot(update.a[row], update.b.data, update.depth);
  }
}

/// Unsigned arithmetic wraps as every narrower type does, and its overflow is defined.
void multiply_integers(const Update<uint64_t>& update) {
  for (int64_t row = 0; row < update.rows; ++row) {
    uint64_t* sums = update.sums[row];
    for (int64_t k = 0; k < update.depth; ++k) {
      const uint64_t factor = update.a[row][k];
      std::transform(sums, sums + update.columns, update.b[k], sums,
                     [factor](uint64_t sum, uint64_t term) { return sum + factor * term; });
    }
  }
}

template <class T>
void transpose(Rows<const T> source, int64_t count, int64_t length, Rows<T> target) {
  tile::pack(source.data, 1, source.stride, length, count, target.data, target.stride);
}

}  // namespace

void choose_float_loops(conv::Loops<float>& loops) {
  loops = {stage<float>, multiply<float>, multiply_column<float>, transpose<float>};
}

void choose_double_loops(conv::Loops<double>& loops) {
  loops = {stage<double>, multiply<double>, multiply_column<double>, transpose<double>};
}

void choose_integer_loops(conv::Loops<uint64_t>& loops) {
  loops = {stage<uint64_t>, multiply_integers, nullptr, nullptr};
}

}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {

HWY_EXPORT(choose_float_loops);
HWY_EXPORT(choose_double_loops);
HWY_EXPORT(choose_integer_loops);

void conv::choose(Loops<float>& loops) { HWY_DYNAMIC_DISPATCH(choose_float_loops)(loops); }
void conv::choose(Loops<double>& loops) { HWY_DYNAMIC_DISPATCH(choose_double_loops)(loops); }
void conv::choose(Loops<uint64_t>& loops) { HWY_DYNAMIC_DISPATCH(choose_integer_loops)(loops); }

}  // namespace crenel::cpu
#endif
