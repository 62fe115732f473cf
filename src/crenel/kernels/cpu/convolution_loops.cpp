#include "crenel/kernels/cpu/convolution_loops.h"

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
HWY_INLINE void write_run(const T* source, int64_t step, int64_t count, T* target) {
  const tile::Tag<T> d;
  int64_t i = 0;
  if (step == 1) {
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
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
    const int64_t distance = input + axis.padding - tap * axis.dilation;
    const int64_t output = axis.stride == 1 ? distance : gemm::ceil_div(distance, axis.stride);
    return std::clamp(output, outputs.first, outputs.end());
  };
  const int64_t first = first_at(0);
  return {first, first_at(axis.inputs) - first};
}

/// `taps` are those along the depth, the height and the width.
template <class T>
HWY_INLINE void stage_plane(const conv::Axes& axes, const T* channel, const int64_t* strides,
                            const conv::Box& box, const std::array<int64_t, 3>& taps, T* target) {
  const auto input_at = [&](int axis, int64_t output) {
    return output * axes[axis].stride + taps[axis] * axes[axis].dilation - axes[axis].padding;
  };
  const auto is_inside = [&](int axis, int64_t at) { return at >= 0 && at < axes[axis].inputs; };
  const Range run = inside(axes[conv::kWidth], taps[conv::kWidth], box.width);
  const int64_t before = run.first - box.width.first;
  const int64_t after = box.width.end() - run.end();
  const int64_t x = input_at(conv::kWidth, run.first);
  for (int64_t row = box.height.first; row < box.height.end(); ++row) {
    const int64_t y = input_at(conv::kHeight, row);
    if (run.size == 0 || !is_inside(conv::kHeight, y)) {
      write_zeros(box.pitch(), target);
      target += box.pitch();
      continue;
    }
    for (int64_t n = box.samples.first; n < box.samples.end(); ++n) {
      for (int64_t slab = box.depth.first; slab < box.depth.end(); ++slab) {
        const int64_t z = input_at(conv::kDepth, slab);
        if (is_inside(conv::kDepth, z)) {
          write_zeros(before, target);
          write_run(channel + n * strides[0] + z * strides[3] + y * strides[4] + x,
                    axes[conv::kWidth].stride, run.size, target + before);
          write_zeros(after, target + before + run.size);
        } else {
          write_zeros(box.width.size, target);
        }
        target += box.width.size;
      }
    }
  }
  write_zeros(1, target);
}

template <class T>
void stage(const conv::Plan& plan, const Array& input, int64_t group, const conv::Box& outputs,
           Range planes, Rows<T> staged) {
  // These are copies, which the compiler need not read again after each store.
  const conv::Axes axes = plan.staged_axes();
  int64_t strides[6];
  std::copy_n(input.strides().data(), 6, strides);
  conv::Box box = outputs;
  box.height.size += plan.halo();

  std::array<int64_t, 3> taps{};
  int64_t channel = planes.first;
  for (int axis = 2; axis >= 0; channel /= axes[axis--].taps)
    taps[axis] = channel % axes[axis].taps;
  const T* source = input.data<T>() + group * strides[1] + channel * strides[2];
  for (int64_t plane = 0; plane < planes.size; ++plane) {
    stage_plane(axes, source, strides, box, taps, staged[plane]);
    int axis = 2;
    for (; axis >= 0 && ++taps[axis] == axes[axis].taps; --axis) taps[axis] = 0;
    if (axis < 0) source += strides[2];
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
    const int64_t vectors = gemm::ceil_div(update.columns - column, kLanes<T>);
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
