#pragma once

#include <optional>

#include "crenel/kernels/pointwise_op.h"
#include "crenel/ops/derivatives.h"

// The vocabulary in which pointwise derivatives are written.
//
// Where a formula is singular, a rule guards its operand and not its result: an unselected NaN
// would still reach the next derivative.
namespace crenel::rules {

using Op = PointwiseOp;
using T = const Tensor&;
using At = const Point&;

inline constexpr Reads kNothing{};
inline constexpr Reads kX{.inputs = bit(0)};
inline constexpr Reads kY{.inputs = bit(1)};
inline constexpr Reads kZ{.inputs = bit(2)};
inline constexpr Reads kXY{.inputs = bit(0) | bit(1)};
inline constexpr Reads kYZ{.inputs = bit(1) | bit(2)};
inline constexpr Reads kInputs{.inputs = kAll};
inline constexpr Reads kResult{.outputs = bit(0)};
inline constexpr Reads kXAndResult{.inputs = bit(0), .outputs = bit(0)};
inline constexpr Reads kEverything{.inputs = kAll, .outputs = kAll};

constexpr Partials of(Partial x = {}, Partial y = {}, Partial z = {}) { return {x, y, z}; }

/// A rule of several steps, whose intermediates must not be rounded to a half dtype.
constexpr Partial chain(Reads reads, Partial::Rule scale) {
  return {.reads = reads, .scale = scale, .widens = true};
}

/// One of the kernels that multiply the first operand by a derivative in one pass.
inline Tensor fused(Op op, const Tensors& operands) {
  const DType dtype = operands[0].dtype();
  return apply_pointwise(op, "backward", operands, dtype, dtype);
}

template <Op op>
inline constexpr Partial kFusedAtX{kX, [](T t, At at) {
                                     return fused(op, {t, at.x});
                                   }};
template <Op op>
inline constexpr Partial kFusedAtY{kY, [](T t, At at) {
                                     return fused(op, {t, at.y});
                                   }};
template <Op op>
inline constexpr Partial kFusedAtYZ{kYZ, [](T t, At at) {
                                      return fused(op, {t, at.y, at.z});
                                    }};
template <Op op>
inline constexpr Partial kFusedAtResult{kResult, [](T t, At at) {
                                          return fused(op, {t, at.result});
                                        }};

inline Tensor keep_if_ge(T t, T a, T b) { return fused(Op::keep_if_ge, {t, a, b}); }
inline Tensor keep_if_gt(T t, T a, T b) { return fused(Op::keep_if_gt, {t, a, b}); }

// Each gives nothing for an op of another family.
std::optional<Partials> of_arithmetic(Op op);
std::optional<Partials> of_function(Op op);
std::optional<Partials> of_activation(Op op);

}  // namespace crenel::rules
