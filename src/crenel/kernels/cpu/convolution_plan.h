#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "crenel/core/array.h"
#include "crenel/kernels/cpu/gemm_block.h"
#include "crenel/kernels/cpu/gemm_lookahead.h"

// Note [Convolution as a product]
//
// The output's positions are cut into boxes of a few hundred. For one box, a *plane* is the input
// that one channel and one tap meet, copied out end to end, with zeros for the padding. A few
// hundred planes make a matrix that stays in the cache, and that the GEMM's register tile reads as
// it is: weights times planes give the output, and planes times the output's gradient give the
// weights' gradient.
//
// The height is the outermost dim of a box. So at stride 1, the taps along the height can share a
// plane that is a few lines taller, each reading it at its own *shift*. A 3 x 3 filter then copies
// each input element three times and not nine.
namespace crenel::cpu::conv {

/// The dilation and the padding may be negative.
struct Axis {
  int64_t met_by(int64_t output, int64_t tap) const {
    return output * stride + tap * dilation - padding;
  }

  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t padding;
};
using Axes = std::array<Axis, 3>;
inline constexpr int kDepth = 0;
inline constexpr int kHeight = 1;
inline constexpr int kWidth = 2;

struct Range {
  int64_t first;
  int64_t size;

  int64_t end() const { return first + size; }
};

/// Cuts [0, size) into pieces of at most about `limit`, all but the last equal and a multiple of
/// `unit`.
class Pieces {
 public:
  Pieces() = default;
  Pieces(int64_t size, int64_t limit, int64_t unit = 1)
      : size_(size), step_(gemm::round_up(divide_up(size, divide_up(size, limit)), unit)) {}

  int64_t count() const { return divide_up(size_, step_); }
  int64_t longest() const { return std::min(size_, step_); }
  Range operator[](int64_t i) const { return {i * step_, std::min(step_, size_ - i * step_)}; }

 private:
  int64_t size_ = 1;
  int64_t step_ = 1;
};

/// Output positions, in the order of these members.
struct Box {
  Range height;
  Range samples;
  Range depth;
  Range width;

  /// From one height to the next.
  int64_t pitch() const { return samples.size * depth.size * width.size; }
  int64_t positions() const { return height.size * pitch(); }

  /// Calls `visit(line, offset)` with each line's first position in the box, and its offset in the
  /// first channel of `array`, which is [N, G, C, D, H, W].
  template <class Visit>
  void for_each_line(const Array& array, const Visit& visit) const {
    const int64_t* strides = array.strides().data();
    int64_t line = 0;
    for (int64_t y = height.first; y < height.end(); ++y) {
      for (int64_t n = samples.first; n < samples.end(); ++n) {
        for (int64_t z = depth.first; z < depth.end(); ++z, line += width.size) {
          visit(line, n * strides[0] + z * strides[3] + y * strides[4] + width.first * strides[5]);
        }
      }
    }
  }
};

/// Room for `count` elements and a vector more, in an odd number of cache lines, so that rows this
/// far apart use all the sets of a cache.
template <class T>
int64_t padded_stride(int64_t count) {
  constexpr int64_t kLine = gemm::kCacheLine / sizeof(T);
  return ((divide_up(count, kLine) + 1) | 1) * kLine;
}

/// Depends on shapes alone, so the order of every sum does too.
class Plan {
 public:
  /// `inputs` and `outputs` count one group's channels. Nothing is empty.
  Plan(const Axes& axes, int64_t samples, int64_t inputs, int64_t outputs);

  /// The axes as the planes see them: where taps share planes, the height has one.
  const Axes& staged_axes() const { return staged_; }

  /// The planes of a group, numbered by channel and then by tap, and the steps they are taken in.
  int64_t planes() const { return planes_; }
  const Pieces& plane_steps() const { return plane_steps_; }

  int64_t shifts() const { return shifts_; }
  int64_t halo() const { return halo_; }

  /// Where in a plane of `box` the tap `shift` starts to read.
  int64_t start_of(int64_t shift, const Box& box) const {
    return (shift * shift_step_ + (shift_step_ < 0 ? halo_ : 0)) * box.pitch();
  }

  int64_t boxes() const;
  Box box(int64_t index) const;

  /// The most elements that a box has, and one of its planes.
  int64_t most_positions() const { return box(0).positions(); }
  int64_t longest_plane() const { return most_positions() + halo_ * box(0).pitch(); }

  /// A weight [G, O, I, Kd, Kh, Kw] with the dim of the shifts, if any, moved before O.
  Array by_shift(const Array& weight) const;

 private:
  Axes staged_;
  int64_t shifts_ = 1;
  int64_t shift_step_ = 0;
  int64_t halo_ = 0;
  int64_t planes_;
  Pieces plane_steps_;
  Pieces height_;
  Pieces samples_;
  Pieces depth_;
  Pieces width_;
};

}  // namespace crenel::cpu::conv
