#include "crenel/tensor/prim/elementwise.h"

#include "crenel/tensor/prim/shape.h"

namespace crenel::prim {

Arrays Elementwise::infer(ArrayInputs in) const {
  Shape shape = in[0].shape();
  for (int64_t i = 1; i < in.size(); ++i) {
    if (in[i].dim() > 0 && in[i].shape() != shape) shape = broadcast_shapes(shape, in[i].shape());
  }
  // The result is laid out like the first operand of full size, so that both are read in order.
  const auto model = std::ranges::find(in.arrays, shape, &Array::shape);
  Arrays out;
  out.push_back(model == in.arrays.end() || (*model)->is_contiguous()
                    ? Array::empty(shape, result_, in[0].device())
                    : Array::empty(shape, (*model)->dim_order(), result_, in[0].device()));
  return out;
}

void Elementwise::run(const Backend& backend, ArrayInputs in, const Arrays& out) const {
  backend.pointwise(op_, compute_, in.arrays, out[0]);
}

Tensors Elementwise::batch(const Batched& in) const {
  Shape sample;
  for (int64_t i = 0; i < in.tensors.size(); ++i) sample = broadcast_shapes(sample, in.shape(i));
  Tensors aligned = in.tensors;
  for (int64_t i = 0; i < aligned.size(); ++i) {
    if (in.is_batched(i)) aligned[i] = align_samples(aligned[i], sample.size());
  }
  return reapply(aligned);
}

}  // namespace crenel::prim
