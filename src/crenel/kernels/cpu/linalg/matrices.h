#pragma once

#include <algorithm>

#include "crenel/core/array.h"
#include "crenel/kernels/cpu/linalg/routines.h"

namespace crenel::cpu::linalg {

/// The first element of the `index`-th entry of a batch whose entries have `rank` dims.
template <class T>
T* entry(const Array& array, int64_t rank, int64_t index) {
  T* start = array.data<T>();
  for (int64_t dim = array.dim() - rank - 1; dim > 0; index /= array.size(dim--)) {
    start += index % array.size(dim) * array.stride(dim);
  }
  return array.dim() > rank ? start + index * array.stride(0) : start;
}

/// The sizes of a batch of matrices.
struct Extent {
  explicit Extent(const Array& array)
      : count(numel(array.shape().slice(0, array.dim() - 2))),
        rows(to_lapack(static_cast<double>(array.size(-2)))),
        columns(to_lapack(static_cast<double>(array.size(-1)))) {}

  int shorter() const { return std::min(rows, columns); }
  int64_t elements() const { return int64_t{rows} * columns; }

  /// From one column of a packed matrix to the next. LAPACK refuses 0.
  int pitch() const { return std::max(rows, 1); }

  /// Roughly what a factorisation takes.
  double flops() const { return static_cast<double>(elements()) * shorter(); }

  int64_t count;
  int rows;
  int columns;
};

/// Copies the `index`-th matrix to column-major memory.
template <class T>
void load(const Array& array, int64_t index, T* target, int64_t pitch) {
  constexpr int64_t kBand = 16;  // Rows, so that a transpose stays in the cache.
  const T* source = entry<T>(array, 2, index);
  const int64_t rows = array.size(-2);
  const int64_t columns = array.size(-1);
  const int64_t down = array.stride(-2);
  const int64_t across = array.stride(-1);
  const int64_t band = down == 1 ? rows : kBand;
  for (int64_t top = 0; top < rows; top += band) {
    const int64_t bottom = std::min(rows, top + band);
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = top; i < bottom; ++i) target[i + j * pitch] = source[i * down + j * across];
    }
  }
}

/// Gives a routine the matrices that it only reads, column-major. They are copied only if need be.
template <class T>
class Reader {
 public:
  explicit Reader(const Array& array) : array_(array) {}

  const T* operator[](int64_t index) {
    const T* source = entry<T>(array_, 2, index);
    const int64_t rows = array_.size(-2);
    if (array_.stride(-2) == 1 && array_.stride(-1) == rows) return source;
    if (source != copied_) {
      copy_.resize(rows * array_.size(-1));
      load(array_, index, copy_.data(), rows);
      copied_ = source;
    }
    return copy_.data();
  }

 private:
  const Array& array_;
  std::vector<T> copy_;
  const T* copied_ = nullptr;
};

template <class T>
void zero_above_diagonal(T* matrix, int64_t size) {
  for (int64_t j = 1; j < size; ++j) std::fill_n(matrix + j * size, j, T{0});
}

template <class T>
bool all_finite(const T* elements, int64_t count) {
  const auto* parts = reinterpret_cast<const Real<T>*>(elements);
  return std::all_of(parts, parts + count * (kIsComplex<T> ? 2 : 1),
                     [](Real<T> part) { return std::isfinite(part); });
}

template <class T>
bool is_nan(T value) {
  return std::isnan(std::real(value)) || std::isnan(std::imag(value));
}

}  // namespace crenel::cpu::linalg
