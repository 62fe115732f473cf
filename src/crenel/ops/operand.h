#pragma once

#include <concepts>
#include <span>

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

namespace crenel {

/// A tensor or a number. The two promote differently, so a number is not just a 0-dim tensor.
class Operand {
 public:
  /// An absent argument.
  Operand() = default;
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  template <std::convertible_to<Scalar> T>
  Operand(const T& number) : number_(number), is_number_(true) {}

  bool defined() const { return is_number_ || tensor_.defined(); }
  bool is_number() const { return is_number_; }
  const Tensor& tensor() const { return tensor_; }
  const Scalar& number() const { return number_; }

 private:
  Tensor tensor_;
  Scalar number_ = 0;
  bool is_number_ = false;
};

using Operands = SmallVector<Operand, 3>;

/// PyTorch's promotion: a 0-dim tensor, and below it a number, counts only if its category is
/// higher.
DType result_type(const Operands& operands);

}  // namespace crenel
