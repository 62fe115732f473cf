#include "crenel/ops/convolution.h"

#include "crenel/ops/convolution_primitive.h"
#include "crenel/ops/lift/components.h"
#include "crenel/ops/lift/sliding.h"
#include "crenel/ops/window_arguments.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// What a convolution and its transpose have in common, checked.
class Convolver {
 public:
  Convolver(int64_t rank, const Tensor& input, const Tensor& weight, const Shape& stride,
            const Shape& dilation)
      : sizes(spatial_sizes(input, rank)),
        stride(per_dim("the stride", stride, rank, 1)),
        dilation(per_dim("the dilation", dilation, rank, 1)),
        input_(input),
        weight_(weight) {
    check_dense("the weight", weight);
    check_same_dtype("the weight", weight, input);
    CRENEL_CHECK(input.dtype() != DType::Bool, RuntimeError,
                 "bool tensors cannot be convolved. Convert them with float().");
    CRENEL_CHECK(weight.dim() == rank + 2, RuntimeError, "the weight must have ", rank + 2,
                 " dims, but has shape ", weight.shape(), ".");
    taps_ = per_dim("each size of the kernel", weight.shape().slice(2), rank, 1);
  }

  int64_t reach(int64_t dim) const { return reach_of(taps_[dim], dilation[dim]); }

  Tensor apply(bool transposed, int64_t groups, const Tensor& bias, const Shape& padding,
               const Shape& result_sizes) const {
    const int64_t rank = sizes.size();
    const int64_t channel_dim = input_.dim() - rank - 1;
    CRENEL_CHECK(groups > 0 && weight_.size(0) % groups == 0, RuntimeError,
                 "groups must be positive and divide dim 0 of the weight, of shape ",
                 weight_.shape(), ", but is ", groups, ".");
    const Shape per_group{weight_.size(0) / groups, weight_.size(1)};
    const int64_t inputs = per_group[transposed ? 0 : 1];
    const int64_t outputs = per_group[transposed ? 1 : 0];
    CRENEL_CHECK(input_.size(channel_dim) == checked_numel({groups, inputs}), RuntimeError,
                 "with groups=", groups, ", a weight of shape ", weight_.shape(), " takes ",
                 groups * inputs, " channels, but the input, of shape ", input_.shape(), ", has ",
                 input_.size(channel_dim), ".");
    const int64_t channels = checked_numel({groups, outputs});
    if (bias.defined()) {
      check_same_dtype("the bias", bias, input_);
      CRENEL_CHECK(bias.shape() == Shape{channels}, RuntimeError, "the bias must have shape ",
                   Shape{channels}, ", an element for each output channel, not ", bias.shape(),
                   ".");
    }

    const auto grouped = [](const Tensor& tensor, const Shape& lead, const Shape& spatial) {
      const Shape shape = joined(lead, as_three_dims(spatial));
      checked_numel(shape);
      return prim::reshape(tensor, shape);
    };
    const int64_t samples = channel_dim == 0 ? 1 : input_.size(0);
    const Tensor input = grouped(input_, {samples, groups, inputs}, sizes);
    const Tensor weight = grouped(weight_, with_first(groups, per_group), taps_);
    Sliding sliding;
    std::ranges::copy(stride, sliding.stride.end() - rank);
    std::ranges::copy(padding, sliding.padding.end() - rank);
    std::ranges::copy(dilation, sliding.dilation.end() - rank);
    const Tensor result = convolve(transposed ? ConvolutionRole::input : ConvolutionRole::output,
                                   transposed ? weight : input, transposed ? input : weight,
                                   bias.defined() ? prim::reshape(bias, {groups, outputs}) : bias,
                                   sliding, as_three_dims(result_sizes));
    const Shape shape = with_spatial_sizes(input_, with_first(channels, result_sizes));
    return in_format_of(input_, rank, prim::reshape(result, shape));
  }

  const Shape sizes;
  const Shape stride;
  const Shape dilation;

 private:
  const Tensor& input_;
  const Tensor& weight_;
  Shape taps_;
};

void check_ragged_is_spatial(int64_t rank, const Tensor& input) {
  CRENEL_CHECK(input.dim() == rank + 2 && input.size(1) != kRagged, RuntimeError,
               "a jagged input must have ", rank + 2,
               " dims, with the ragged one after the channels, but has shape ", input.shape(),
               ". Use transpose(1, 2).");
}

Tensor conv_jagged(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const ConvOptions& options) {
  check_ragged_is_spatial(rank, input);
  const auto whole = [&](const Tensor& dense) { return conv(rank, dense, weight, bias, options); };
  const auto* named = std::get_if<std::string_view>(&options.padding);
  const bool is_same = named != nullptr && *named == "same" && options.stride == Shape{1};
  // The dense op also words the errors of odd arguments.
  if (rank > 1 || weight.dim() != 3 || (named != nullptr && !is_same && *named != "valid")) {
    return map_components(input, ragged_dims_of(input), whole);
  }
  const int64_t stride = per_dim("the stride", options.stride, 1, 1)[0];
  const int64_t taps = per_dim("the size of the kernel", {weight.size(2)}, 1, 1)[0];
  const int64_t reach = reach_of(taps, per_dim("the dilation", options.dilation, 1, 1)[0]);
  const int64_t padding =
      named != nullptr ? 0 : per_dim("the padding", std::get<Shape>(options.padding), 1, 0)[0];
  // Each component's place in the row is rounded up to the stride, which must not dwarf the data.
  if (stride > reach + 64) return map_components(input, {2}, whole);
  const SlidingWindow window{reach, stride, is_same ? (reach - 1) / 2 : padding,
                             is_same ? reach / 2 : padding};
  return lift_sliding(input, window, [&](const Tensor& row) {
    return conv(1, row, weight, bias, {options.stride, Shape{0}, options.dilation, options.groups});
  });
}

}  // namespace

Tensor conv(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
            const ConvOptions& options) {
  const OpScope op("conv");
  if (input.is_jagged()) return conv_jagged(rank, input, weight, bias, options);
  const Convolver convolver(rank, input, weight, options.stride, options.dilation);
  const auto* named = std::get_if<std::string_view>(&options.padding);
  CRENEL_CHECK(!named || *named == "same" || *named == "valid", RuntimeError,
               "the padding must be 'same', 'valid' or sizes, not '", *named, "'.");
  const bool keeps_size = named && *named == "same";
  CRENEL_CHECK(!keeps_size || convolver.stride == Shape(rank, 1), RuntimeError,
               "padding='same' needs a stride of 1, not ", options.stride, ".");

  Shape padding =
      per_dim("the padding", named ? Shape{0} : std::get<Shape>(options.padding), rank, 0);
  Shape sizes = convolver.sizes;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (keeps_size) {
      padding[dim] = (convolver.reach(dim) - 1) / 2;  // An odd zero goes at the end.
    } else {
      sizes[dim] =
          count_windows(sizes[dim] + 2 * padding[dim], convolver.reach(dim), convolver.stride[dim]);
    }
  }
  return convolver.apply(/*transposed=*/false, options.groups, bias, padding, sizes);
}

Tensor conv_transpose(int64_t rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  const OpScope op("conv_transpose");
  if (input.is_jagged()) {
    check_ragged_is_spatial(rank, input);
    return map_components(input, ragged_dims_of(input), [&](const Tensor& one) {
      return conv_transpose(rank, one, weight, bias, options);
    });
  }
  const Convolver convolver(rank, input, weight, options.stride, options.dilation);
  const Shape padding = per_dim("the padding", options.padding, rank, 0);
  const Shape extra = per_dim("output_padding", options.output_padding, rank, 0);
  Shape sizes = convolver.sizes;
  for (int64_t dim = 0; dim < rank; ++dim) {
    CRENEL_CHECK(extra[dim] < std::max(convolver.stride[dim], convolver.dilation[dim]),
                 RuntimeError, "output_padding ", extra, " must be less than the stride ",
                 convolver.stride, " or the dilation ", convolver.dilation, ".");
    const int64_t whole =
        reach_of(sizes[dim], convolver.stride[dim]) - 1 + convolver.reach(dim) + extra[dim];
    sizes[dim] = whole - 2 * padding[dim];
    CRENEL_CHECK(sizes[dim] > 0, RuntimeError, "a padding of ", padding[dim],
                 " on each side leaves nothing of a result of size ", whole, ".");
  }
  return convolver.apply(/*transposed=*/true, options.groups, bias, padding, sizes);
}

}  // namespace crenel
