#include <algorithm>
#include <cmath>

#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/parallel.h"
#include "crenel/kernels/cpu/window_kernels.h"

namespace crenel::cpu {
namespace {

constexpr int64_t kGrain = 1 << 14;
constexpr int64_t kColumnsPerTask = 1024;

// Along the last dim, this many lines are summed side by side, to share the walk over the bands.
constexpr int64_t kLines = 4;

struct Band {
  int64_t first;
  int64_t count;
};

/// Integers are summed as uint64_t, whose overflow is defined.
template <class T>
class BandSums {
 public:
  BandSums(const Bands& bands, const Array& weights)
      : bands_(bands.bounds.data<Band>()),
        count_(bands.bounds.size(0)),
        weights_(weights ? weights.data<T>() : &kOne),
        band_stride_(weights ? weights.size(1) : 0),
        tap_stride_(weights ? 1 : 0) {}

  void gather(const Array& input, const Array& out) const {
    const int64_t width = input.size(2);
    if (width == 1)
      return for_lines(input, out, &BandSums::gather_lines<kLines>, &BandSums::gather_lines<1>);
    parallel_for(out.size(0) * count_, 1 + kGrain / width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t i = row % count_;
        const T* source =
            input.data<T>() + (row / count_ * input.size(1) + bands_[i].first) * width;
        T* target = out.data<T>() + row * width;
        std::fill_n(target, width, nothing(i));
        for (int64_t tap = 0; tap < bands_[i].count; ++tap) {
          add_scaled(source + tap * width, weight(i, tap), width, target);
        }
      }
    });
  }

  void scatter(const Array& input, const Array& out) const {
    const int64_t width = input.size(2);
    fill(0, out);
    if (width == 1)
      return for_lines(input, out, &BandSums::scatter_lines<kLines>, &BandSums::scatter_lines<1>);
    const int64_t strips = (width + kColumnsPerTask - 1) / kColumnsPerTask;
    const int64_t grain = 1 + kGrain / (1 + count_ * width / strips);
    parallel_for(out.size(0) * strips, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t column = task % strips * kColumnsPerTask;
        const T* source = input.data<T>() + task / strips * count_ * width + column;
        T* target = out.data<T>() + task / strips * out.size(1) * width + column;
        for (int64_t i = 0; i < count_; ++i) {
          for (int64_t tap = 0; tap < bands_[i].count; ++tap) {
            add_scaled(source + i * width, weight(i, tap),
                       std::min(kColumnsPerTask, width - column),
                       target + (bands_[i].first + tap) * width);
          }
        }
      }
    });
  }

 private:
  static constexpr T kOne = 1;
  using Lines = void (BandSums::*)(const T*, int64_t, T*, int64_t) const;

  T weight(int64_t i, int64_t tap) const { return weights_[i * band_stride_ + tap * tap_stride_]; }

  /// Adding to a negative zero keeps the sign of a lone zero.
  T nothing(int64_t i) const { return bands_[i].count > 0 ? -T{0} : T{0}; }

  static void add_scaled(const T* source, T factor, int64_t count, T* target) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) target[i] += factor * source[i];
  }

  void for_lines(const Array& input, const Array& out, Lines several, Lines one) const {
    const int64_t from = input.size(1);
    const int64_t to = out.size(1);
    const int64_t grain = kLines * (1 + kGrain / (kLines * (from + to)));
    parallel_for(out.size(0), grain, [&](int64_t line, int64_t end) {
      while (line < end) {
        const bool is_full = line + kLines <= end;
        (this->*(is_full ? several : one))(input.data<T>() + line * from, from,
                                           out.data<T>() + line * to, to);
        line += is_full ? kLines : 1;
      }
    });
  }

  template <int kCount>
  void gather_lines(const T* source, int64_t from, T* target, int64_t to) const {
    for (int64_t i = 0; i < count_; ++i) {
      T sums[kCount];
      std::fill_n(sums, kCount, nothing(i));
      for (int64_t tap = 0; tap < bands_[i].count; ++tap) {
        const T factor = weight(i, tap);
        const T* terms = source + bands_[i].first + tap;
#pragma GCC unroll 4
        for (int line = 0; line < kCount; ++line) sums[line] += factor * terms[line * from];
      }
#pragma GCC unroll 4
      for (int line = 0; line < kCount; ++line) target[line * to + i] = sums[line];
    }
  }

  template <int kCount>
  void scatter_lines(const T* source, int64_t from, T* target, int64_t to) const {
    for (int64_t i = 0; i < count_; ++i) {
      for (int64_t tap = 0; tap < bands_[i].count; ++tap) {
        const T factor = weight(i, tap);
        T* sums = target + bands_[i].first + tap;
#pragma GCC unroll 4
        for (int line = 0; line < kCount; ++line)
          sums[line * to] += factor * source[line * from + i];
      }
    }
  }

  const Band* bands_;
  int64_t count_;
  const T* weights_;
  int64_t band_stride_;
  int64_t tap_stride_;
};

void sum_either_way(bool transposed, const Array& input, const Bands& bands, const Array& weights,
                    const Array& out) {
  if (out.numel() == 0) return;
  const auto run = [&](const auto& sums) {
    const Array source = as_contiguous(input, out.dtype());
    transposed ? sums.scatter(source, out) : sums.gather(source, out);
  };
  switch (out.dtype()) {
    case DType::Float32: return run(BandSums<float>(bands, weights));
    case DType::Float64: return run(BandSums<double>(bands, weights));
    default: return run(BandSums<uint64_t>(bands, weights));
  }
}

/// Lets the elements of `line`, which starts at `start` in its volume, challenge each window's
/// best.
template <class T>
void challenge(const T* line, int64_t start, const Band* bands, int64_t step, int64_t count,
               T* values, int64_t* positions) {
  for (int64_t i = 0; i < count; ++i) {
    T best = values[i];
    int64_t position = positions[i];
    for (int64_t tap = 0, x = bands[i].first; tap < bands[i].count; ++tap, x += step) {
      const T value = line[x];
      if (std::isnan(value)) [[unlikely]] {
        best = value;
        position = start + x;
      }
      // Arithmetic, because a branch on the data would be mispredicted half the time.
      position += (start + x - position) & -static_cast<int64_t>(value > best);
      best = value > best ? value : best;
    }
    values[i] = best;
    positions[i] = position;
  }
}

template <class T>
void find_maxima(const Array& input, const std::array<Bands, 3>& bands, const Array& out,
                 const Array& positions) {
  const int64_t width = out.size(3);
  const Band* across = bands[2].bounds.data<Band>();
  const int64_t lines = out.numel() / width;
  const int64_t grain = 1 + kGrain / (width + input.numel() / lines);
  parallel_for(lines, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const Band rows = bands[1].bounds.data<Band>()[line % out.size(2)];
      const Band slabs = bands[0].bounds.data<Band>()[line / out.size(2) % out.size(1)];
      const T* volume = input.data<T>() + line / out.size(2) / out.size(1) * input.stride(0);
      const auto start_of = [&](int64_t slab, int64_t row) {
        const int64_t z = slabs.first + slab * bands[0].step;
        return (z * input.size(2) + rows.first + row * bands[1].step) * input.size(3);
      };
      T* values = out.data<T>() + line * width;
      int64_t* places = positions.data<int64_t>() + line * width;
      const int64_t corner = start_of(0, 0);
      for (int64_t i = 0; i < width; ++i) {
        places[i] = corner + across[i].first;
        values[i] = volume[places[i]];
      }
      for (int64_t slab = 0; slab < slabs.count; ++slab) {
        for (int64_t row = 0; row < rows.count; ++row) {
          const int64_t start = start_of(slab, row);
          challenge(volume + start, start, across, bands[2].step, width, values, places);
        }
      }
    }
  });
}

}  // namespace

void sum_bands(const Array& input, const Bands& bands, const Array& weights, const Array& out) {
  sum_either_way(false, input, bands, weights, out);
}

void sum_bands_transposed(const Array& input, const Bands& bands, const Array& weights,
                          const Array& out) {
  sum_either_way(true, input, bands, weights, out);
}

void max_of_bands(const Array& input, const std::array<Bands, 3>& bands, const Array& out,
                  const Array& positions) {
  if (out.numel() == 0) return;
  const Array source = as_contiguous(input, out.dtype());
  switch (out.dtype()) {
    case DType::Float32: return find_maxima<float>(source, bands, out, positions);
    case DType::Float64: return find_maxima<double>(source, bands, out, positions);
    default: return find_maxima<int64_t>(source, bands, out, positions);
  }
}

}  // namespace crenel::cpu
