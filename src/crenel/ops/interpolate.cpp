#include "crenel/ops/interpolate.h"

#include <cmath>
#include <numbers>

#include "crenel/ops/bands.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/components.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/pooling.h"
#include "crenel/ops/remap.h"
#include "crenel/ops/window_arguments.h"
#include "crenel/tensor/prim/arithmetic.h"

namespace crenel {
namespace {

/// One dim's change of size.
struct Resize {
  int64_t inputs;
  int64_t outputs;
  double step;  // From one output to the next, counted in inputs.
};

/// The weight of an input as a function of its distance, which is zero from `radius` on.
struct Curve {
  int64_t radius;
  double (*weight)(double distance);
};

double triangle(double distance) { return std::max(0.0, 1 - std::abs(distance)); }

/// Keys's cubic, whose slope at distance 1 is -kQuarters / 4.
template <int kQuarters>
double cubic(double distance) {
  constexpr double kSlope = -kQuarters / 4.0;
  const double x = std::abs(distance);
  if (x < 1) return ((kSlope + 2) * x - (kSlope + 3)) * x * x + 1;
  return x < 2 ? kSlope * (x - 1) * (x - 2) * (x - 2) : 0;
}

double lanczos(double distance) {
  const double angle = std::numbers::pi * distance;
  if (std::abs(distance) >= 3) return 0;
  return distance == 0 ? 1 : 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle);
}

/// The curve as it is, with the edge elements repeated beyond the ends.
Filter sampling_filter(const Resize& resize, const Curve& curve, bool align_corners) {
  const int64_t taps = 2 * curve.radius;
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, resize.inputs - 1); };
  Filter filter(resize.outputs);
  filter.weights.resize(resize.outputs * taps);
  const double shift = align_corners ? 0 : 0.5;
  for (int64_t i = 0; i < resize.outputs; ++i) {
    const double centre = (static_cast<double>(i) + shift) * resize.step - shift;
    const int64_t start = static_cast<int64_t>(std::floor(centre)) - curve.radius + 1;
    const int64_t first = inside(start);
    filter.add_band(first, inside(start + taps - 1) - first + 1);
    for (int64_t at = start; at < start + taps; ++at) {
      filter.weights[i * taps + inside(at) - first] +=
          curve.weight(centre - static_cast<double>(at));
    }
  }
  return filter;
}

/// The curve stretched to an output's width, cut off at the ends, and scaled to a sum of 1.
Filter smoothing_filter(const Resize& resize, const Curve& curve) {
  const double stretch = std::max(resize.step, 1.0);
  const double radius = static_cast<double>(curve.radius) * stretch;
  const int64_t taps = 2 * static_cast<int64_t>(std::ceil(radius)) + 1;
  Filter filter(resize.outputs);
  filter.weights.resize(resize.outputs * taps);
  for (int64_t i = 0; i < resize.outputs; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * resize.step;
    const auto edge = [&](double at) {
      return std::clamp<int64_t>(std::llround(at), 0, resize.inputs);
    };
    const int64_t first = edge(centre - radius);
    const int64_t count = edge(centre + radius) - first;
    filter.add_band(first, count);
    double* weights = &filter.weights[i * taps];
    double total = 0;
    for (int64_t tap = 0; tap < count; ++tap) {
      weights[tap] = curve.weight((static_cast<double>(first + tap) + 0.5 - centre) / stretch);
      total += weights[tap];
    }
    for (int64_t tap = 0; tap < count && total != 0; ++tap) weights[tap] /= total;
  }
  return filter;
}

Filter unchanged(int64_t size) {
  Filter filter(size);
  for (int64_t i = 0; i < size; ++i) filter.add_band(i, 1);
  return filter;
}

/// PyTorch finds positions in float32, which decides where one falls exactly between two inputs.
/// That is followed until float32 is too coarse for it.
Tensor nearest_sources(const Resize& resize, bool by_centres, DType dtype) {
  const bool is_short = std::max(resize.inputs, resize.outputs) <= 1 << 16;
  const auto rounded = [&](double x) -> double { return is_short ? static_cast<float>(x) : x; };
  const double step = dtype == DType::Float64 ? resize.step : rounded(resize.step);
  return tabulate(resize.outputs, [&](int64_t i) {
    const double at = rounded((static_cast<double>(i) + (by_centres ? 0.5 : 0)) * step);
    return std::min(static_cast<int64_t>(at), resize.inputs - 1);
  });
}

std::vector<Resize> resizes_of(const Tensor& input, const InterpolateOptions& options) {
  const int64_t rank = input.dim() - 2;
  CRENEL_CHECK(options.size.has_value() != options.scale_factor.has_value(), ValueError,
               "give either size or scale_factor.");
  CRENEL_CHECK(!options.size || !options.recompute_scale_factor, ValueError,
               "recompute_scale_factor needs scale_factor, not size.");
  const int64_t given = options.size ? options.size->size() : std::ssize(*options.scale_factor);
  CRENEL_CHECK(given == 1 || given == rank, ValueError, "an input of shape ", input.shape(),
               " has ", rank, " spatial dims, but ", options.size ? "size" : "scale_factor",
               " has ", given, " values.");
  const Shape inputs = spatial_sizes(input, rank);
  const auto factor = [&](int64_t dim) { return (*options.scale_factor)[given == 1 ? 0 : dim]; };
  Shape outputs = options.size.value_or(inputs);
  for (int64_t dim = 0; dim < rank && !options.size; ++dim) {
    outputs[dim] = Scalar(static_cast<double>(inputs[dim]) * factor(dim)).to_int();
  }
  outputs = per_dim("the size of the result", outputs, rank, 1);
  checked_numel(with_first(8, outputs));

  std::vector<Resize> resizes;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const auto from = static_cast<double>(inputs[dim]);
    const auto to = static_cast<double>(outputs[dim]);
    double step = options.size || options.recompute_scale_factor ? from / to : 1 / factor(dim);
    if (options.align_corners == true) step = to > 1 ? (from - 1) / (to - 1) : 0;
    resizes.push_back({inputs[dim], outputs[dim], step});
  }
  return resizes;
}

/// For a mode that weighs its neighbours.
Curve curve_of(const InterpolateOptions& options, int64_t rank) {
  const std::string_view mode = options.mode;
  if (mode == std::array{"linear", "bilinear", "trilinear"}[rank - 1]) return {1, triangle};
  if (mode == "bicubic" && rank == 2) return {2, options.antialias ? cubic<2> : cubic<3>};
  CRENEL_CHECK(
      mode == "lanczos" && rank == 2, NotImplementedError, "there is no mode '", mode, "' for ",
      rank, " spatial dims. Use 'nearest', 'nearest-exact', 'area', or ",
      std::array{"'linear'", "'bilinear', 'bicubic' or 'lanczos'", "'trilinear'"}[rank - 1], ".");
  CRENEL_CHECK(options.antialias && options.align_corners != true, ValueError,
               "mode 'lanczos' needs antialias=True, and cannot align corners.");
  return {3, lanczos};
}

Tensor weigh_neighbours(const Tensor& input, const std::vector<Resize>& resizes,
                        const InterpolateOptions& options) {
  const Curve curve = curve_of(options, std::ssize(resizes));
  Filters filters;
  for (const Resize& resize : resizes) {
    // As in PyTorch, only the plain cubic heeds a scale factor that leaves the size as it is.
    const bool heeds_step = curve.radius == 2 && !options.antialias && resize.step != 1;
    if (resize.inputs == resize.outputs && !heeds_step) {
      filters.push_back(unchanged(resize.inputs));
    } else if (options.antialias) {
      filters.push_back(smoothing_filter(resize, curve));
    } else {
      filters.push_back(sampling_filter(resize, curve, options.align_corners == true));
    }
  }
  const DType dtype = input.dtype();
  const bool is_bytes = dtype == DType::UInt8;
  Tensor result =
      sum_windows(prim::cast(input, is_bytes ? DType::Float32 : widened(dtype)), filters);
  if (is_bytes) result = clamp(result + 0.5, 0, 255);
  return result.is(input) ? clone(input) : prim::cast(result, dtype);
}

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const OpScope op("interpolate");
  if (input.is_jagged()) {
    const Shape kept = options.size ? input.shape().slice(0, 2) : input.shape();
    return map_components(input, ragged_dims_of(kept),
                          [&](const Tensor& one) { return interpolate(one, options); });
  }
  const std::string_view mode = options.mode;
  const int64_t rank = input.dim() - 2;
  const bool is_nearest = mode == "nearest" || mode == "nearest-exact";
  CRENEL_CHECK(!options.align_corners || !(is_nearest || mode == "area"), ValueError, "mode '",
               mode, "' takes no align_corners.");
  CRENEL_CHECK(rank >= 1 && rank <= 3, NotImplementedError,
               "the input must be [batch, channels] and 1 to 3 more dims, but has shape ",
               input.shape(), ".");
  CRENEL_CHECK(!options.antialias || (rank == 2 && !is_nearest && mode != "area"), ValueError,
               "antialias needs two spatial dims and mode 'bilinear', 'bicubic' or 'lanczos'.");
  if (input.dtype() != DType::UInt8) check_floating("the input", input.dtype());
  const std::vector<Resize> resizes = resizes_of(input, options);

  if (mode == "area") {
    Shape sizes;
    for (const Resize& resize : resizes) sizes.push_back(resize.outputs);
    return adaptive_avg_pool(rank, input, sizes);
  }
  if (!is_nearest) return in_format_of(input, rank, weigh_neighbours(input, resizes, options));
  Tensors sources;
  for (const Resize& resize : resizes) {
    sources.push_back(nearest_sources(resize, mode == "nearest-exact", input.dtype()));
  }
  return in_format_of(input, rank, remap(input, sources));
}

}  // namespace crenel
