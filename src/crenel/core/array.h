#pragma once

#include <cstdint>
#include <optional>

#include "crenel/core/dtype.h"
#include "crenel/core/shape.h"
#include "crenel/core/storage.h"

namespace crenel {

/// A strided view of a storage: what kernels read and write. It knows nothing of gradients or
/// layouts. Strides and the offset count elements and are never negative.
///
/// The view methods trust their arguments: dims are wrapped and ranges checked before this layer.
class Array {
 public:
  /// An absent optional operand.
  Array() = default;
  Array(Ref<Storage> storage, DType dtype, Shape shape, Strides strides, int64_t offset = 0)
      : storage_(std::move(storage)),
        shape_(std::move(shape)),
        strides_(std::move(strides)),
        offset_(offset),
        dtype_(dtype) {}

  /// Uninitialised and contiguous. Raises on an impossible shape, or if memory runs out.
  static Array empty(const Shape& shape, DType dtype, Device device = Device::Cpu);

  /// The same, with the dims laid out in `order`, outermost first.
  static Array empty(const Shape& shape, const Dims& order, DType dtype, Device device);

  explicit operator bool() const { return static_cast<bool>(storage_); }
  const Ref<Storage>& storage() const { return storage_; }
  Device device() const { return storage_->device(); }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  int64_t offset() const { return offset_; }
  int64_t dim() const { return shape_.size(); }
  int64_t numel() const { return crenel::numel(shape_); }

  /// A negative dim counts from the end.
  int64_t size(int64_t dim) const { return shape_[dim < 0 ? dim + shape_.size() : dim]; }
  int64_t stride(int64_t dim) const { return strides_[dim < 0 ? dim + shape_.size() : dim]; }

  /// The first element. Only kernels may read or write through it.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(storage_->data() + offset_ * itemsize(dtype_));
  }

  bool is_contiguous() const;

  /// Whether the elements fill a block exactly when the dims are taken in `order`.
  bool is_laid_out(const Dims& order) const;

  /// The dims from the largest stride to the smallest. Broadcast dims and dims of size 1 stay put.
  Dims dim_order() const;

  /// How many elements of the storage lie between the first and the last, both included.
  int64_t span() const;

  /// False only if no two elements can be at one address.
  bool may_overlap_itself() const;

  /// The exact answer, which is slow for strides that interleave.
  bool overlaps_itself() const;

  /// Whether the two address ranges intersect.
  bool may_overlap(const Array& other) const;

  /// Whether both put every element at the same address.
  bool is_same_view(const Array& other) const;

  Array slice(int64_t dim, int64_t start, int64_t length, int64_t step = 1) const;
  Array select(int64_t dim, int64_t index) const;
  Array permute(const Dims& order) const;
  Array transpose(int64_t first, int64_t second) const;
  Array expand(const Shape& shape) const;

  /// The same elements in row-major order under another shape, if strides can express that.
  std::optional<Array> view(const Shape& shape) const;

  /// The same for an array that is known to be contiguous.
  Array reshaped(const Shape& shape) const {
    return {storage_, dtype_, shape, contiguous_strides(shape), offset_};
  }

 private:
  Ref<Storage> storage_;
  Shape shape_;
  Strides strides_;
  int64_t offset_ = 0;
  DType dtype_ = DType::Float32;
};

}  // namespace crenel
