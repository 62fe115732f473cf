#include "crenel/ops/convolution_primitive.h"

#include "crenel/ops/derivatives.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"

// The input, the weight and the output enter the sum of output * convolution(input, weight) alike.
// Each of the three primitives is that sum's derivative with respect to one of them, so their own
// derivatives are the other two.
namespace crenel {
namespace {

using Role = ConvolutionRole;

/// The dim in which `role` has the groups.
int64_t group_dim(Role role) { return role == Role::weight ? 0 : 1; }

/// The dim of `role` that it shares with `other` alone: the samples, or one side's channels.
int64_t shared_dim(Role role, Role other) {
  if (role == Role::weight) return other == Role::output ? 1 : 2;
  return other == Role::weight ? 2 : 0;
}

/// Merges the batch dim, which is first, into a sample's `dim`.
Tensor folded_into(const Tensor& batched, int64_t dim) {
  const Shape sample = batched.shape().slice(1);
  return prim::reshape(prim::movedim(batched, 0, dim),
                       with_size(sample, dim, batched.size(0) * sample[dim]));
}

/// Lets a bias, with or without a batch dim, broadcast over the samples and the positions.
Tensor spread_bias(const Tensor& bias) {
  Shape shape = joined(bias.shape(), {1, 1, 1});
  shape.insert(bias.dim() - 2, 1);
  return prim::reshape(bias, shape);
}

/// (first, second, optional bias) to the tensor of the role `wanted`.
struct Convolution final : Primitive {
  Convolution(Role wanted, const Sliding& sliding, Shape sizes)
      : wanted(wanted), sliding(sliding), sizes(std::move(sizes)) {}
  const char* name() const override { return "convolution"; }

  Role role_of(int64_t i) const {
    return static_cast<Role>(i < static_cast<int64_t>(wanted) ? i : i + 1);
  }

  Shape result_shape(const Shape& first, const Shape& second) const {
    Shape shape = joined(Shape(3), sizes);
    shape[group_dim(wanted)] = first[group_dim(role_of(0))];
    shape[shared_dim(wanted, role_of(0))] = first[shared_dim(role_of(0), wanted)];
    shape[shared_dim(wanted, role_of(1))] = second[shared_dim(role_of(1), wanted)];
    return shape;
  }

  /// Each factor needs the other.
  Reads reads(Mask needed) const override {
    return {.inputs = (needed & 1) << 1 | (needed & 2) >> 1};
  }

  Arrays infer(ArrayInputs in) const override {
    return {
        Array::empty(result_shape(in[0].shape(), in[1].shape()), in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    const WindowKernels& kernels = *backend.windows;
    const std::array by_role{kernels.convolve_to_input, kernels.convolve_to_weight,
                             kernels.convolve_to_output};
    by_role[static_cast<int>(wanted)](in[0], in[1], in[2], sliding, out[0]);
  }

  Tensors jvp(const Tensors& in, const Tensors& /*out*/, const Tensors& tangents) const override {
    if (!tangents[0].defined() && !tangents[1].defined()) return {spread_bias(tangents[2])};
    if (!tangents[0].defined()) return reapply({in[0], tangents[1], tangents[2]});
    const Tensor total = reapply({tangents[0], in[1], tangents[2]})[0];
    if (!tangents[1].defined()) return {total};
    return {prim::add(total, reapply({in[0], tangents[1], Tensor()})[0])};
  }

  Cotangents vjp(const Saved& saved, Tensors& cotangents) const override {
    const Tensor& cotangent = cotangents[0];
    Cotangents terms(3);
    for (const int64_t i : {0, 1}) {
      if (!saved.needs(i)) continue;
      const Tensor other = conjugate(saved.input(1 - i));
      const bool comes_first = role_of(1 - i) < wanted;
      terms[i] = convolve(role_of(i), comes_first ? other : cotangent,
                          comes_first ? cotangent : other, {}, sliding, saved.shape(i).slice(3));
    }
    if (saved.needs(2)) terms[2] = prim::sum(cotangent, {0, 3, 4, 5}, false, cotangent.dtype());
    return terms;
  }

  Tensors batch(const Batched& in) const override {
    const Tensor result = batch_without_bias(in);
    return {in[2].defined() ? prim::add(result, spread_bias(in[2])) : result};
  }

  /// A batch of one operand is more of the dim that it shares with the result; a batch of both is
  /// more groups. Neither copies a shared operand.
  Tensor batch_without_bias(const Batched& in) const {
    Tensors operands{in[0], in[1], Tensor()};
    const bool both = in.is_batched(0) && in.is_batched(1);
    int64_t dim = -1;
    for (const int64_t i : {0, 1}) {
      if (!in.is_batched(i)) continue;
      operands[i] =
          folded_into(in[i], both ? group_dim(role_of(i)) : shared_dim(role_of(i), wanted));
      dim = both ? group_dim(wanted) : shared_dim(wanted, role_of(i));
    }
    Tensor result = reapply(operands)[0];
    if (dim < 0) return result;
    Shape split = result_shape(in.shape(0), in.shape(1));
    split.insert(dim, in.size);
    return prim::movedim(prim::reshape(result, split), dim, 0);
  }

  Role wanted;
  Sliding sliding;
  Shape sizes;
};

}  // namespace

Tensor convolve(Role wanted, const Tensor& first, const Tensor& second, const Tensor& bias,
                const Sliding& sliding, const Shape& sizes) {
  return call<Convolution>({first, second, bias}, wanted, sliding, sizes);
}

}  // namespace crenel
