#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "crenel/ops/convolution.h"
#include "crenel/ops/image_blocks.h"
#include "crenel/ops/interpolate.h"
#include "crenel/ops/padding.h"
#include "crenel/ops/pooling.h"
#include "define.h"

namespace crenel::python {
namespace {

/// Defines "<stem>2d" or its like.
template <class Callable, class... Extra>
void def_ranked(nb::handle scope, const char* stem, int64_t rank, const char* doc,
                Callable callable, const Extra&... extra) {
  def_op<kFunction>(scope, {concat(stem, rank, "d").c_str(), doc}, callable, extra...);
}

template <class Padding>
void bind_conv(nb::module_& module, int64_t rank, const Padding& no_padding) {
  def_ranked(
      module, "conv", rank, "Slide each filter of `weight` over the input, unflipped.",
      [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
             const Padding& padding, const Shape& dilation, int64_t groups) {
        return conv(rank, input, weight, bias, {stride, padding, dilation, groups});
      },
      "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = no_padding, "dilation"_a = 1,
      "groups"_a = 1);
}

void bind_convolutions(nb::module_& module, int64_t rank) {
  bind_conv(module, rank, Shape{0});
  bind_conv(module, rank, std::string_view("valid"));
  def_ranked(
      module, "conv_transpose", rank, "The transpose of a convolution, as a map of its input.",
      [rank](const Tensor& input, const Tensor& weight, const Tensor& bias, const Shape& stride,
             const Shape& padding, const Shape& output_padding, int64_t groups,
             const Shape& dilation) {
        return conv_transpose(rank, input, weight, bias,
                              {stride, padding, output_padding, groups, dilation});
      },
      "weight"_a, "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "output_padding"_a = 0,
      "groups"_a = 1, "dilation"_a = 1);
}

/// Its type depends on the flag, which a stub cannot follow.
nb::any values_or_pair(const Pooled& pooled, bool return_indices) {
  return nb::borrow<nb::any>(return_indices ? to_python(Tensors{pooled.values, pooled.indices})
                                            : nb::cast(pooled.values));
}

using OutputSize = std::variant<int64_t, std::vector<std::optional<int64_t>>>;

/// None keeps the input's size.
Shape sizes_of(const OutputSize& output_size, const Tensor& input, int64_t rank) {
  if (const auto* size = std::get_if<int64_t>(&output_size)) return {*size};
  const auto& sizes = std::get<1>(output_size);
  CRENEL_CHECK(std::ssize(sizes) == rank, RuntimeError, "output_size needs ", rank,
               " sizes, but has ", sizes.size(), ".");
  CRENEL_CHECK(rank == 1 || input.dim() > rank, ValueError, "the input, of shape ", input.shape(),
               ", needs a dim of channels before its ", rank, " spatial dims.");
  Shape shape;
  for (int64_t dim = 0; dim < rank; ++dim)
    shape.push_back(sizes[dim] ? *sizes[dim] : input.size(dim - rank));
  return shape;
}

void bind_pooling(nb::handle scope, int64_t rank) {
  def_ranked(
      scope, "max_pool", rank, "The greatest element of each window, and if asked its position.",
      [rank](const Tensor& input, const Shape& kernel_size, const Shape& stride,
             const Shape& padding, const Shape& dilation, bool ceil_mode, bool return_indices) {
        return values_or_pair(
            max_pool(rank, input, {kernel_size, stride, padding, ceil_mode}, dilation),
            return_indices);
      },
      "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "dilation"_a = 1,
      "ceil_mode"_a = false, "return_indices"_a = false);
  def_ranked(
      scope, "avg_pool", rank, "The mean of each window.",
      [rank](const Tensor& input, const Shape& kernel_size, const Shape& stride,
             const Shape& padding, bool ceil_mode, bool count_include_pad,
             std::optional<int64_t> divisor_override) {
        return avg_pool(rank, input, {kernel_size, stride, padding, ceil_mode}, count_include_pad,
                        divisor_override);
      },
      "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0, "ceil_mode"_a = false,
      "count_include_pad"_a = true, "divisor_override"_a = nb::none());
  def_ranked(
      scope, "adaptive_max_pool", rank, "Max pooling with windows chosen to give `output_size`.",
      [rank](const Tensor& input, const OutputSize& output_size, bool return_indices) {
        return values_or_pair(adaptive_max_pool(rank, input, sizes_of(output_size, input, rank)),
                              return_indices);
      },
      "output_size"_a, "return_indices"_a = false);
  def_ranked(
      scope, "adaptive_avg_pool", rank, "Mean pooling with windows chosen to give `output_size`.",
      [rank](const Tensor& input, const OutputSize& output_size) {
        return adaptive_avg_pool(rank, input, sizes_of(output_size, input, rank));
      },
      "output_size"_a);
}

Tensor resize(const Tensor& input, const std::optional<Shape>& size,
              const std::optional<std::variant<double, std::vector<double>>>& scale_factor,
              std::string_view mode, std::optional<bool> align_corners,
              std::optional<bool> recompute_scale_factor, bool antialias) {
  InterpolateOptions options{size,     {}, mode, align_corners, recompute_scale_factor == true,
                             antialias};
  if (scale_factor) {
    const auto* single = std::get_if<double>(&*scale_factor);
    options.scale_factor = single ? std::vector{*single} : std::get<1>(*scale_factor);
  }
  return interpolate(input, options);
}

}  // namespace

void bind_windows(nb::module_& module) {
  const nb::object scope = module.attr("_functional");
  for (const int64_t rank : {1, 2, 3}) {
    bind_convolutions(module, rank);
    bind_pooling(scope, rank);
  }
  def_op<kFunction>(scope,
                    {"pad", "Widen or cut the last dims, by a pair of `pad` each, last first."},
                    pad, "pad"_a, "mode"_a = "constant", "value"_a = nb::none());
  def_op<kFunction>(scope, {"interpolate", "Resize the dims after the batch and the channels."},
                    resize, "size"_a = nb::none(), "scale_factor"_a = nb::none(),
                    "mode"_a = "nearest", "align_corners"_a = nb::none(),
                    "recompute_scale_factor"_a = nb::none(), "antialias"_a = false);
  def_op<kFunction>(
      scope, {"unfold", "Copy each window of an image into a column."},
      +[](const Tensor& input, const Shape& kernel_size, const Shape& dilation,
          const Shape& padding, const Shape& stride) {
        return unfold_blocks(input, {kernel_size, dilation, padding, stride});
      },
      "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1);
  def_op<kFunction>(
      scope, {"fold", "Add each column into its window of an image: the transpose of `unfold`."},
      +[](const Tensor& input, const Shape& output_size, const Shape& kernel_size,
          const Shape& dilation, const Shape& padding, const Shape& stride) {
        return fold_blocks(input, output_size, {kernel_size, dilation, padding, stride});
      },
      "output_size"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1);
  def_op<kFunction>(module, {"pixel_shuffle", "[..., C * r * r, H, W] to [..., C, H * r, W * r]."},
                    pixel_shuffle, "upscale_factor"_a);
  def_op<kFunction>(module,
                    {"pixel_unshuffle", "[..., C, H * r, W * r] to [..., C * r * r, H, W]."},
                    pixel_unshuffle, "downscale_factor"_a);
}

}  // namespace crenel::python
