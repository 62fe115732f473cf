#include "crenel/core/shape.h"

#include <numeric>

#include "crenel/core/error.h"

namespace crenel {

int64_t checked_numel(const Shape& shape) {
  CRENEL_CHECK(shape.size() <= kMaxRank, RuntimeError, "a tensor may have at most ", kMaxRank,
               " dims, not ", shape.size(), ".");
  // Zeros are left out of the product, so that no stride of an empty tensor overflows either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    CRENEL_CHECK(size != kRagged, RuntimeError, "the shape ", shape,
                 " has a ragged size, but only fixed sizes can be used here.");
    CRENEL_CHECK(size >= 0, RuntimeError, "sizes may not be negative, but the shape is ", shape,
                 ".");
    empty = empty || size == 0;
    CRENEL_CHECK(!__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product),
                 RuntimeError, "the number of elements of shape ", shape, " overflows int64.");
  }
  return empty ? 0 : product;
}

Strides contiguous_strides(const Shape& shape) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

Strides strides_in_order(const Shape& shape, const Dims& order) {
  Strides strides = shape;
  int64_t stride = 1;
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return strides;
}

Dims all_dims(int64_t rank) {
  Dims dims(rank);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.size() >= b.size();
  const Shape& shorter = a_is_longer ? b : a;
  Shape result = a_is_longer ? a : b;
  const int64_t lead = result.size() - shorter.size();
  for (int64_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[lead + i];
    CRENEL_CHECK(size == shorter[i] || size == 1 || shorter[i] == 1, RuntimeError, "shapes ", a,
                 " and ", b, " do not broadcast: at dim ", i - shorter.size(),
                 " the sizes must be equal, or one of them 1.");
    if (size == 1) size = shorter[i];
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  const int64_t lead = to.size() - from.size();
  if (lead < 0) return false;
  for (int64_t i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && from[i] != to[lead + i]) return false;
  }
  return true;
}

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  CRENEL_CHECK(dim >= -count && dim < count, IndexError, "dim ", dim,
               " is out of range: expected one from ", -count, " to ", count - 1, ".");
  return dim < 0 ? dim + count : dim;
}

Dims wrap_dims(const Dims& dims, int64_t rank) {
  Dims wrapped;
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(given, rank);
    CRENEL_CHECK(!contains(wrapped, dim), RuntimeError, "dim ", dim, " appears more than once in ",
                 dims, ".");
    wrapped.push_back(dim);
  }
  return wrapped;
}

void describe(std::string& text, const Shape& shape) {
  text += '(';
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (i > 0) text += ", ";
    text += shape[i] == kRagged ? "j" : std::to_string(shape[i]);
  }
  text += shape.size() == 1 ? ",)" : ")";
}

}  // namespace crenel
