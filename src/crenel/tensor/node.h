#pragma once

#include <mutex>

#include "crenel/tensor/primitive.h"
#include "crenel/tensor/value.h"

namespace crenel {

struct Spec {
  explicit Spec(const Array& array)
      : shape(array.shape()), dtype(array.dtype()), device(array.device()) {}

  Shape shape;
  DType dtype;
  Device device;
};

/// One call of a primitive in one level's graph or, with no primitive, a leaf of that graph.
struct Node : RefCounted {
  /// A snapshot for the backward rule. An output is kept without its edge, which would be a cycle.
  struct Kept {
    ValueRef value;  // Null once a backward pass has freed it.
    uint64_t version;
    int32_t position;
    bool is_output;
  };

  Node();
  ~Node() override;

  bool is_leaf() const { return !primitive; }

  /// Grows with time, so it orders every node after its inputs.
  const uint64_t sequence;
  Ref<const Primitive> primitive;
  SmallVector<Edge, 2> inputs;
  SmallVector<Spec, 1> outputs;
  SmallVector<Kept, 2> kept;
};

inline const Spec& spec_of(const Edge& edge) { return edge.node->outputs[edge.output]; }

/// A leaf of level 0: where `backward` leaves a tensor's gradient.
class GradAccumulator final : public Node {
 public:
  explicit GradAccumulator(const Tensor& leaf);

  Tensor grad();
  void set_grad(Tensor grad);

  /// Adds dense `values`, shaped like the leaf's, keeping the leaf's structure and memory order.
  void accumulate(Tensor values);

  /// Called when the leaf is gone, so that no one can read the gradient. Dropping it also breaks
  /// the cycle that `create_graph` makes.
  void abandon();

 private:
  std::mutex mutex_;
  Tensor grad_;
  bool abandoned_ = false;
  Dims order_;
  Ref<const Structure> structure_;
};

}  // namespace crenel
