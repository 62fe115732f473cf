#include "crenel/ops/linalg/jagged.h"

#include <vector>

#include "crenel/ops/lift/components.h"
#include "crenel/ops/linalg/matrices.h"

namespace crenel::linalg {

Tensors lift_matrices(const Tensor& a, const Tensor& b, std::string_view shapes,
                      FunctionRef<Tensors(const Tensor&, const Tensor&)> dense) {
  const Tensor& second = b.defined() ? b : a;
  const Tensor& model = a.is_jagged() ? a : second;
  for (const Tensor* operand : {&a, &second}) {
    const bool lines_up = operand->is_jagged()
                              ? operand->dim() == model.dim() && operand->size(0) == model.size(0)
                              : operand->dim() >= 2 && operand->dim() <= model.dim();
    CRENEL_CHECK(model.dim() > 2 && lines_up, RuntimeError,
                 "beside a jagged tensor, each operand must hold matrices after one shared batch "
                 "dim, but one has shape ",
                 operand->shape(), ".");
  }
  const Shape lead = broadcast_shapes(batch_shape(a.shape()), batch_shape(second.shape()));
  CRENEL_CHECK(lead[0] == model.size(0), RuntimeError, "a batch of ", lead[0], " does not fit ",
               model.size(0), " components.");

  // `kRagged` is the least integer, so k is ragged if m or n is.
  constexpr std::string_view kLetters = "mnkpq";
  const Shape sizes{a.size(-2), a.size(-1), std::min(a.size(-2), a.size(-1)), second.size(-2),
                    second.size(-1)};
  std::vector<Shape> results{lead};
  for (const char letter : shapes) {
    if (letter == ',') {
      results.push_back(lead);
    } else {
      results.back().push_back(sizes[static_cast<int64_t>(kLetters.find(letter))]);
    }
  }
  for (Shape& result : results) result = ragged_dims_of(result);
  return run_per_component(model, results, [&](const Component& one) {
    const auto part = [&](const Tensor& x) {
      return x.defined() && x.dim() == model.dim() ? one.of(x) : x;
    };
    return dense(part(a), part(b));
  });
}

}  // namespace crenel::linalg
