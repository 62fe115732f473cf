#include "crenel/kernels/cpu/convolution_plan.h"

#include <cstdlib>

namespace crenel::cpu::conv {
namespace {

// One tile's width of this many planes fits in the first-level cache, and all of them, for a box
// of this size, in the second.
constexpr int64_t kPlanesPerStep = 192;
constexpr int64_t kBoxPositions = 256;

// With one output channel there is little work for each position, and boxes must be larger to
// repay their setting up.
constexpr int64_t kSingleChannelElements = 32 << 10;
constexpr int64_t kSingleChannelPositions = 2048;

// Each shift is a product of its own, which must not be too shallow, and needs the weights in
// another order, which takes many positions to repay.
constexpr int64_t kFewestSharedPlanes = 48;
constexpr int64_t kFewestSharingPositions = 512;
constexpr int64_t kLongestHalo = 8;

}  // namespace

Plan::Plan(const Axes& axes, int64_t samples, int64_t inputs, int64_t outputs) : staged_(axes) {
  const auto& [depth, height, width] = axes;
  planes_ = inputs * depth.taps * width.taps;
  const int64_t halo = (height.taps - 1) * std::abs(height.dilation);
  const int64_t positions = samples * depth.outputs * height.outputs * width.outputs;
  const bool repays =
      outputs == 1 || (planes_ >= kFewestSharedPlanes && positions >= kFewestSharingPositions);
  if (height.stride == 1 && halo <= std::min(kLongestHalo, height.outputs) && repays) {
    shifts_ = height.taps;
    shift_step_ = height.dilation;
    halo_ = halo;
    staged_[kHeight].taps = 1;
    staged_[kHeight].padding += height.dilation < 0 ? halo : 0;
  } else {
    planes_ *= height.taps;
  }
  plane_steps_ = {planes_, kPlanesPerStep, gemm::kRowUnit};

  int64_t room = outputs > 1 ? kBoxPositions
                             : std::clamp(kSingleChannelElements / plane_steps_.longest(),
                                          kBoxPositions, kSingleChannelPositions);
  const auto take = [&](int64_t size, int64_t limit, int64_t unit = 1) {
    const Pieces pieces(size, std::max<int64_t>(limit, 1), unit);
    room /= pieces.longest();
    return pieces;
  };
  // A box that is narrow and tall copies its halo less often.
  width_ = take(width.outputs, halo_ > 0 ? room / 4 : room, 16);
  height_ = take(height.outputs, std::max(room, halo_));
  depth_ = take(depth.outputs, room);
  samples_ = take(samples, room);
}

int64_t Plan::boxes() const {
  return samples_.count() * depth_.count() * height_.count() * width_.count();
}

Box Plan::box(int64_t index) const {
  const auto next = [&](const Pieces& pieces) {
    const Range range = pieces[index % pieces.count()];
    index /= pieces.count();
    return range;
  };
  const Range width = next(width_);
  const Range height = next(height_);
  const Range depth = next(depth_);
  return {height, next(samples_), depth, width};
}

Array Plan::by_shift(const Array& weight) const {
  return shifts_ > 1 ? weight.permute({0, 4, 1, 2, 3, 5}) : weight;
}

}  // namespace crenel::cpu::conv
