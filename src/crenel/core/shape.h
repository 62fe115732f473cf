#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "crenel/core/small_vector.h"

namespace crenel {

using Shape = SmallVector<int64_t, 5>;
using Strides = Shape;
using Dims = Shape;

inline constexpr int64_t kMaxRank = 64;

/// Stands in a jagged tensor's shape for the size that differs between components.
inline constexpr int64_t kRagged = std::numeric_limits<int64_t>::min();

/// The product of sizes that are known to be valid.
inline int64_t numel(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

/// The same for a user's sizes: raises on a negative size, overflow or too many dims.
int64_t checked_numel(const Shape& shape);

Strides contiguous_strides(const Shape& shape);

/// Strides without gaps that lay the dims out in `order`, outermost first.
Strides strides_in_order(const Shape& shape, const Dims& order);

/// 0, 1, ..., rank - 1.
Dims all_dims(int64_t rank);

/// Raises if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// Makes a dim non-negative; raises IndexError if it is out of range. A 0-dim tensor takes 0 and
/// -1.
int64_t wrap_dim(int64_t dim, int64_t rank);

/// Wraps each dim, keeping their order; raises on a repeat.
Dims wrap_dims(const Dims& dims, int64_t rank);

inline bool contains(const Dims& dims, int64_t dim) {
  return std::find(dims.begin(), dims.end(), dim) != dims.end();
}

inline Shape with_first(int64_t size, Shape shape) {
  shape.insert(0, size);
  return shape;
}

inline Shape with_size(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

inline Shape without_dim(Shape shape, int64_t dim) {
  shape.erase(dim);
  return shape;
}

inline Shape joined(Shape first, const Shape& second) {
  first.append(second);
  return first;
}

/// "(3, j, 8)".
void describe(std::string& text, const Shape& shape);

}  // namespace crenel
