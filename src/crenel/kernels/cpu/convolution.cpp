#include <numeric>

#include "crenel/kernels/cpu/convolution_loops.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/parallel.h"
#include "crenel/kernels/cpu/window_kernels.h"
#include "crenel/kernels/pointwise_op.h"

// Splits a convolution into tasks. See Note [Convolution as a product].
namespace crenel::cpu {
namespace conv {
namespace {

constexpr int64_t kChannelsPerTask = 192;
constexpr int64_t kFewestChannelsPerTask = 48;
constexpr double kWorkPerThread = 256 << 10;

// A weight's gradient is summed in parts, to give this many tasks, where their memory allows.
constexpr int64_t kWeightTasks = 32;
constexpr int64_t kMaxPartialSums = 1 << 20;

Axes axes_of(const Array& input, const Array& weight, const Array& output, const Sliding& sliding) {
  Axes axes{};
  for (int i = 0; i < 3; ++i) {
    axes[i] = {input.size(3 + i), output.size(3 + i),  weight.size(3 + i),
               sliding.stride[i], sliding.dilation[i], sliding.padding[i]};
  }
  return axes;
}

int64_t threads_for(const Array& weight, const Array& output) {
  // Copying an element of a plane costs about as much as eight multiply-adds in a tile.
  const int64_t per_channel = output.numel() / output.size(2);
  const int64_t per_group = weight.numel() / weight.size(0);
  const double work = static_cast<double>(per_channel) * static_cast<double>(per_group) *
                      (1 + 8.0 / static_cast<double>(output.size(2)));
  return static_cast<int64_t>(
      std::clamp(work / kWorkPerThread, 1.0, static_cast<double>(get_num_threads())));
}

/// Each worker's planes, and a second matrix of the caller's.
template <class T>
class Scratch {
 public:
  Scratch(const Plan& plan, int64_t workers, int64_t rows, int64_t stride, DType dtype)
      : plane_stride_(padded_stride<T>(plan.longest_plane())),
        planes_size_(plan.plane_steps().longest() * plane_stride_),
        matrix_stride_(stride),
        memory_(Array::empty({workers, planes_size_ + padded_stride<T>(rows * matrix_stride_)},
                             dtype)) {}

  Rows<T> planes(int64_t worker) const {
    return {memory_.data<T>() + worker * memory_.stride(0), plane_stride_};
  }
  Rows<T> matrix(int64_t worker) const {
    return {planes(worker).data + planes_size_, matrix_stride_};
  }

 private:
  int64_t plane_stride_;
  int64_t planes_size_;
  int64_t matrix_stride_;
  Array memory_;
};

template <class T>
void store_box(Rows<const T> sums, const Box& box, int64_t group, Range channels,
               const Array& out) {
  const int64_t step = out.stride(5);
  for (int64_t row = 0; row < channels.size; ++row) {
    T* channel = out.data<T>() + group * out.stride(1) + (channels.first + row) * out.stride(2);
    box.for_each_line(out, [&](int64_t line, int64_t offset) {
      if (step == 1) return void(std::copy_n(sums[row] + line, box.width.size, channel + offset));
      for (int64_t x = 0; x < box.width.size; ++x) channel[offset + x * step] = sums[row][line + x];
    });
  }
}

/// `out` may have any strides.
template <class T>
void correlate(const Array& input, const Array& weight, const Array& bias, const Axes& axes,
               const Array& out) {
  Loops<T> loops;
  choose(loops);
  const int64_t groups = out.size(1);
  const int64_t outputs = out.size(2);
  const Plan plan(axes, out.size(0), input.size(2), outputs);
  const Array packed = as_contiguous(plan.by_shift(weight), out.dtype());
  const Rows<const T> weights{packed.data<T>(), plan.planes()};

  // Tasks that split the channels each copy the same planes, so that is the last resort.
  const int64_t threads = threads_for(weight, out);
  const int64_t boxes = plan.boxes();
  const int64_t splits = threads == 1 ? 1 : divide_up(2 * threads, groups * boxes);
  const Pieces channels(
      outputs, std::clamp(divide_up(outputs, splits), kFewestChannelsPerTask, kChannelsPerTask),
      gemm::kRowUnit);
  const Scratch<T> scratch(plan, threads, channels.longest(),
                           padded_stride<T>(plan.most_positions()), out.dtype());

  parallel_tasks(groups * boxes * channels.count(), threads, [&](int64_t task, int64_t worker) {
    const Range rows = channels[task % channels.count()];
    const Box box = plan.box(task / channels.count() % boxes);
    const int64_t group = task / channels.count() / boxes;
    const Rows<T> staged = scratch.planes(worker);
    const Rows<T> sums = scratch.matrix(worker);
    for (int64_t row = 0; row < rows.size; ++row) {
      const T start = bias ? bias.data<T>()[group * outputs + rows.first + row] : 0;
      T* line = sums[row];
#pragma omp simd
      for (int64_t i = 0; i < sums.stride; ++i) line[i] = start;
    }
    for (int64_t step = 0; step < plan.plane_steps().count(); ++step) {
      const Range planes = plan.plane_steps()[step];
      loops.stage(plan, input, group, box, planes, staged);
      for (int64_t shift = 0; shift < plan.shifts(); ++shift) {
        const int64_t first_row = (group * plan.shifts() + shift) * outputs + rows.first;
        loops.multiply({weights.from(first_row, planes.first),
                        staged.from(0, plan.start_of(shift, box)), sums, rows.size, box.positions(),
                        planes.size});
      }
    }
    store_box<T>(sums, box, group, rows, out);
  });
}

void fill_with_bias(const Array& bias, const Array& out) {
  if (!bias) return fill(0, out);
  copy(bias.reshaped(joined(bias.shape(), {1, 1, 1})), out);
}

template <class T>
void to_output(const Array& input, const Array& weight, const Array& bias, const Sliding& sliding,
               const Array& out) {
  correlate<T>(input, weight, bias, axes_of(input, weight, out, sliding), out);
}

/// The inputs along one axis that are a stride apart meet the same few taps, and to them the
/// transposed convolution is an ordinary one of stride 1. This runs one for each such phase of the
/// axes from `axis` on.
template <class T>
void correlate_phases(const Array& output, const Array& weight, const Array& bias, Axes axes,
                      int axis, const Array& out) {
  if (axis == 3) return correlate<T>(output, weight, bias, axes, out);
  const Axis whole = axes[axis];
  const int64_t common = std::gcd(whole.stride, whole.dilation);
  const int64_t period = whole.stride / common;
  for (int64_t tap = 0; tap < std::min(period, whole.taps); ++tap) {
    const int64_t met = whole.met_by(0, tap);
    const int64_t first = (met % whole.stride + whole.stride) % whole.stride;
    if (first >= whole.inputs) continue;
    axes[axis] = {.inputs = whole.outputs,
                  .outputs = divide_up(whole.inputs - first, whole.stride),
                  .taps = divide_up(whole.taps - tap, period),
                  .stride = 1,
                  .dilation = -whole.dilation / common,
                  .padding = (met - first) / whole.stride};
    correlate_phases<T>(output, weight.slice(3 + axis, tap, axes[axis].taps, period), bias, axes,
                        axis + 1, out.slice(3 + axis, first, axes[axis].outputs, whole.stride));
  }
}

template <class T>
void to_input(const Array& weight, const Array& output, const Array& bias, const Sliding& sliding,
              const Array& out) {
  const Axes axes = axes_of(out, weight, output, sliding);
  const auto skips_phases = [](const Axis& axis) {
    return axis.taps < axis.stride || std::gcd(axis.stride, axis.dilation) > 1;
  };
  if (std::ranges::any_of(axes, skips_phases)) fill_with_bias(bias, out);
  correlate_phases<T>(output, weight.transpose(1, 2), bias, axes, 0, out);
}

/// Copies a box of `output` with a row for each position.
template <class T>
void load_box(const Loops<T>& loops, const Array& output, const Box& box, int64_t group,
              Range channels, Rows<T> target) {
  const T* first = output.data<T>() + group * output.stride(1) + channels.first * output.stride(2);
  box.for_each_line(output, [&](int64_t line, int64_t offset) {
    if (target.stride == 1) return void(std::copy_n(first + offset, box.width.size, target[line]));
    loops.transpose({first + offset, output.stride(2)}, channels.size, box.width.size,
                    target.from(line, 0));
  });
}

template <class T>
void to_weight(const Array& input, const Array& output, const Array& /*bias*/,
               const Sliding& sliding, const Array& out) {
  constexpr int64_t kLine = gemm::kCacheLine / sizeof(T);
  Loops<T> loops;
  choose(loops);
  const int64_t groups = out.size(0);
  const int64_t outputs = out.size(1);
  const Plan plan(axes_of(input, out, output, sliding), input.size(0), input.size(2), outputs);
  const Pieces channels(outputs, kChannelsPerTask, kLine);
  const int64_t steps = plan.plane_steps().count();
  const int64_t pieces = groups * steps * channels.count();

  const int64_t columns = outputs == 1 ? 1 : gemm::round_up(outputs, kLine);
  const int64_t rows = groups * plan.shifts() * plan.planes();
  const int64_t most_parts =
      std::clamp(kMaxPartialSums / (rows * columns), int64_t{1}, divide_up(kWeightTasks, pieces));
  const Pieces parts(plan.boxes(), divide_up(plan.boxes(), most_parts));
  const Array partial = Array::empty({parts.count(), rows, columns}, out.dtype());
  fill(0, partial);

  const int64_t threads = threads_for(out, output);
  const Scratch<T> scratch(plan, threads, plan.most_positions(),
                           outputs == 1 ? 1 : padded_stride<T>(channels.longest()), out.dtype());
  parallel_tasks(parts.count() * pieces, threads, [&](int64_t task, int64_t worker) {
    const Range own = channels[task % channels.count()];
    const Range planes = plan.plane_steps()[task / channels.count() % steps];
    const int64_t group = task / channels.count() / steps % groups;
    const int64_t part = task / pieces;
    const Rows<T> staged = scratch.planes(worker);
    const Rows<T> gradients = scratch.matrix(worker);
    const Rows<T> sums{partial.data<T>() + part * partial.stride(0), columns};
    for (int64_t index = parts[part].first; index < parts[part].end(); ++index) {
      const Box box = plan.box(index);
      loops.stage(plan, input, group, box, planes, staged);
      load_box(loops, output, box, group, own, gradients);
      for (int64_t shift = 0; shift < plan.shifts(); ++shift) {
        const int64_t first_row = (group * plan.shifts() + shift) * plan.planes() + planes.first;
        (outputs == 1 ? loops.multiply_column : loops.multiply)(
            {staged.from(0, plan.start_of(shift, box)), gradients, sums.from(first_row, own.first),
             planes.size, own.size, box.positions()});
      }
    }
  });

  const Array total = parts.count() == 1 ? partial : Array::empty({1, rows, columns}, out.dtype());
  if (parts.count() > 1) reduce(Reduce::sum, partial, total);
  const Array target = plan.by_shift(out);
  const Array source = total.reshaped({groups, plan.shifts(), plan.planes(), columns})
                           .slice(3, 0, outputs)
                           .transpose(2, 3);
  copy(*source.view(target.shape()), target);
}

/// The real parts of a complex array, or with `offset` 1 the imaginary ones.
Array part_of(const Array& array, int64_t offset) {
  if (!array) return {};
  Strides strides = array.strides();
  for (int64_t& stride : strides) stride *= 2;
  return {array.storage(), real_dtype(array.dtype()), array.shape(), strides,
          2 * array.offset() + offset};
}

/// A kernel for each dtype that arithmetic is done in. Its operands have contiguous lines, and are
/// not empty.
struct Kernels {
  kernel::Convolve* for_floats;
  kernel::Convolve* for_doubles;
  kernel::Convolve* for_integers;

  void operator()(const Array& first, const Array& second, const Array& bias,
                  const Sliding& sliding, const Array& out) const {
    if (out.numel() == 0) return;
    if (first.numel() == 0 || second.numel() == 0) {
      return fill_with_bias(as_contiguous(bias, out.dtype()), out);
    }
    if (is_complex(out.dtype())) return by_parts(first, second, bias, sliding, out);
    const DType dtype = compute_dtype(out.dtype());
    const Array result = widened_output(out, dtype);
    const auto run = dtype == DType::Float32   ? for_floats
                     : dtype == DType::Float64 ? for_doubles
                                               : for_integers;
    run(as_rows(first, dtype), as_rows(second, dtype), as_contiguous(bias, dtype), sliding, result);
    finish_output(result, out);
  }

  void by_parts(const Array& first, const Array& second, const Array& bias, const Sliding& sliding,
                const Array& out) const {
    const DType dtype = real_dtype(out.dtype());
    const Array of_real = Array::empty(out.shape(), dtype);
    const Array of_imaginary = Array::empty(out.shape(), dtype);
    for (const int64_t part : {0, 1}) {
      (*this)(part_of(first, 0), part_of(second, part), part_of(bias, part), sliding, of_real);
      (*this)(part_of(first, 1), part_of(second, 1 - part), {}, sliding, of_imaginary);
      pointwise(part == 0 ? PointwiseOp::sub : PointwiseOp::add, dtype,
                std::array{&of_real, &of_imaginary}, part_of(out, part));
    }
  }
};

}  // namespace
}  // namespace conv

void convolve_to_output(const Array& first, const Array& second, const Array& bias,
                        const Sliding& sliding, const Array& out) {
  conv::Kernels{conv::to_output<float>, conv::to_output<double>, conv::to_output<uint64_t>}(
      first, second, bias, sliding, out);
}

void convolve_to_input(const Array& first, const Array& second, const Array& bias,
                       const Sliding& sliding, const Array& out) {
  conv::Kernels{conv::to_input<float>, conv::to_input<double>, conv::to_input<uint64_t>}(
      first, second, bias, sliding, out);
}

void convolve_to_weight(const Array& first, const Array& second, const Array& bias,
                        const Sliding& sliding, const Array& out) {
  conv::Kernels{conv::to_weight<float>, conv::to_weight<double>, nullptr}(first, second, bias,
                                                                          sliding, out);
}

}  // namespace crenel::cpu
