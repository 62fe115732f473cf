#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "crenel/kernels/pointwise_op.h"
#include "crenel/ops/operand.h"
#include "crenel/ops/write.h"

namespace crenel {

/// A row of core/op_table.def, which explains the columns.
struct PointwiseRow {
  enum class Result : uint8_t { Same, Number, Float, Real, RealFloat, Bool };
  enum class Accepts : uint8_t { All, Numbers, Ordered, Reals, Exact, Integers };

  PointwiseOp op;
  const char* name;
  Result result;
  Accepts accepts;
  int arity = 0;
  const char* aliases = "";
};

std::span<const PointwiseRow> pointwise_table();

/// Promotes, broadcasts and lifts onto the operands' layout.
Tensor pointwise(const PointwiseRow& row, const Operands& operands, const Into& into = {});

#define CRENEL_UNARY(name, ...) Tensor name(const Tensor& input, const Into& into = {});
#define CRENEL_BINARY(name, ...) \
  Tensor name(const Operand& input, const Operand& other, const Into& into = {});
#include "crenel/core/op_table.def"

/// input + alpha * other, and input - alpha * other.
Tensor add(const Operand& input, const Operand& other, const Scalar& alpha = 1,
           const Into& into = {});
Tensor sub(const Operand& input, const Operand& other, const Scalar& alpha = 1,
           const Into& into = {});

/// `rounding_mode` is "trunc" or "floor".
Tensor div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode = {}, const Into& into = {});
Tensor pow(const Operand& input, const Operand& exponent, const Into& into = {});

/// A tie goes to the even neighbour. Negative `decimals` round to tens, hundreds and so on.
Tensor round(const Tensor& input, int64_t decimals = 0, const Into& into = {});

/// One bound may be absent.
Tensor clamp(const Tensor& input, const Operand& min, const Operand& max, const Into& into = {});

/// input + value * first * second, and input + value * first / second.
Tensor addcmul(const Tensor& input, const Tensor& first, const Tensor& second,
               const Scalar& value = 1, const Into& into = {});
Tensor addcdiv(const Tensor& input, const Tensor& first, const Tensor& second,
               const Scalar& value = 1, const Into& into = {});
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight, const Into& into = {});
Tensor where(const Tensor& condition, const Operand& input, const Operand& other,
             const Into& into = {});

/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& input, std::string_view approximate = "none");

inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator+(const Tensor& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Tensor& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Tensor& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Tensor& a, const Operand& b) { return true_divide(a, b); }
inline Tensor operator+(const Scalar& a, const Tensor& b) { return add(a, b); }
inline Tensor operator-(const Scalar& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator*(const Scalar& a, const Tensor& b) { return mul(a, b); }
inline Tensor operator/(const Scalar& a, const Tensor& b) { return true_divide(a, b); }

}  // namespace crenel
