#include "crenel/core/array.h"

#include <vector>

#include "crenel/core/error.h"

namespace crenel {
namespace {

Ref<Storage> allocate(const Shape& shape, DType dtype, Device device) {
  int64_t bytes = 0;
  CRENEL_CHECK(!__builtin_mul_overflow(checked_numel(shape), itemsize(dtype), &bytes), RuntimeError,
               "the size in bytes of a ", dtype, " tensor of shape ", shape, " overflows int64.");
  Ref<Storage> storage = Storage::allocate(bytes, device);
  CRENEL_CHECK(storage, OutOfMemoryError, "cannot allocate ", bytes, " bytes for a ", dtype,
               " tensor of shape ", shape, ". Use smaller tensors, or free some first.");
  return storage;
}

}  // namespace

Array Array::empty(const Shape& shape, DType dtype, Device device) {
  Ref<Storage> storage = allocate(shape, dtype, device);
  return {std::move(storage), dtype, shape, contiguous_strides(shape)};
}

Array Array::empty(const Shape& shape, const Dims& order, DType dtype, Device device) {
  Ref<Storage> storage = allocate(shape, dtype, device);
  return {std::move(storage), dtype, shape, strides_in_order(shape, order)};
}

bool Array::is_contiguous() const {
  int64_t expected = 1;
  bool contiguous = true;
  for (int64_t d = dim() - 1; d >= 0; --d) {
    contiguous = contiguous && (shape_[d] == 1 || strides_[d] == expected);
    expected *= shape_[d];
  }
  return contiguous || expected == 0;
}

bool Array::is_laid_out(const Dims& order) const { return permute(order).is_contiguous(); }

Dims Array::dim_order() const {
  Dims order = all_dims(dim());
  const auto is_ordered = [&](int64_t d) { return shape_[d] > 1 && strides_[d] != 0; };
  for (int64_t i = 1; i < dim(); ++i) {
    if (!is_ordered(order[i])) continue;
    for (int64_t at = i, before = i - 1; before >= 0; --before) {
      if (!is_ordered(order[before])) continue;
      if (strides_[order[before]] >= strides_[order[at]]) break;
      std::swap(order[before], order[at]);
      at = before;
    }
  }
  return order;
}

int64_t Array::span() const {
  int64_t last = 0;
  for (int64_t d = 0; d < dim(); ++d) {
    if (shape_[d] == 0) return 0;
    last += (shape_[d] - 1) * strides_[d];
  }
  return last + 1;
}

bool Array::may_overlap_itself() const {
  if (is_contiguous()) return false;
  const Dims order = dim_order();
  int64_t reach = 0;
  for (int64_t i = dim() - 1; i >= 0; --i) {
    const int64_t d = order[i];
    if (shape_[d] == 1) continue;
    if (strides_[d] <= reach) return true;
    reach += (shape_[d] - 1) * strides_[d];
  }
  return false;
}

bool Array::overlaps_itself() const {
  if (!may_overlap_itself()) return false;
  if (numel() > span()) return true;
  std::vector<bool> taken(span());
  for (int64_t i = 0; i < numel(); ++i) {
    int64_t address = 0;
    for (int64_t d = 0, rest = i; d < dim(); rest /= shape_[d++])
      address += rest % shape_[d] * strides_[d];
    if (taken[address]) return true;
    taken[address] = true;
  }
  return false;
}

bool Array::may_overlap(const Array& other) const {
  // Two borrowed storages can hold the same memory, so addresses decide.
  const auto start = reinterpret_cast<intptr_t>(data());
  const auto other_start = reinterpret_cast<intptr_t>(other.data());
  return start < other_start + other.span() * itemsize(other.dtype_) &&
         other_start < start + span() * itemsize(dtype_);
}

bool Array::is_same_view(const Array& other) const {
  if (data() != other.data() || dtype_ != other.dtype_ || shape_ != other.shape_) return false;
  for (int64_t d = 0; d < dim(); ++d) {
    if (shape_[d] > 1 && strides_[d] != other.strides_[d]) return false;
  }
  return true;
}

Array Array::slice(int64_t dim, int64_t start, int64_t length, int64_t step) const {
  Array result = *this;
  result.offset_ += start * strides_[dim];
  result.shape_[dim] = length;
  if (length > 1) result.strides_[dim] *= step;
  return result;
}

Array Array::select(int64_t dim, int64_t index) const {
  Array result = *this;
  result.offset_ += index * strides_[dim];
  result.shape_.erase(dim);
  result.strides_.erase(dim);
  return result;
}

Array Array::permute(const Dims& order) const {
  Array result = *this;
  for (int64_t d = 0; d < dim(); ++d) {
    result.shape_[d] = shape_[order[d]];
    result.strides_[d] = strides_[order[d]];
  }
  return result;
}

Array Array::transpose(int64_t first, int64_t second) const {
  Array result = *this;
  std::swap(result.shape_[first], result.shape_[second]);
  std::swap(result.strides_[first], result.strides_[second]);
  return result;
}

Array Array::expand(const Shape& shape) const {
  Strides strides(shape.size(), 0);
  const int64_t lead = shape.size() - dim();
  for (int64_t d = 0; d < dim(); ++d) {
    if (shape_[d] == shape[lead + d]) strides[lead + d] = strides_[d];
  }
  return {storage_, dtype_, shape, std::move(strides), offset_};
}

std::optional<Array> Array::view(const Shape& shape) const {
  if (shape == shape_) return *this;
  if (is_contiguous()) return reshaped(shape);

  // From the innermost dim outward: `left` elements at `step` apart remain of the current run of
  // old dims, and the run takes in another old dim only when a new size does not divide it.
  Strides strides = shape;
  int64_t old = dim() - 1;
  int64_t left = 1;
  int64_t step = 1;
  for (int64_t d = shape.size() - 1; d >= 0; --d) {
    for (; left % shape[d] != 0; --old) {
      if (shape_[old] == 1) continue;
      if (left == 1) step = strides_[old];
      if (strides_[old] != left * step) return std::nullopt;
      left *= shape_[old];
    }
    strides[d] = step;
    step *= shape[d];
    left /= shape[d];
  }
  return Array(storage_, dtype_, shape, std::move(strides), offset_);
}

}  // namespace crenel
