#pragma once

#include <span>
#include <vector>

#include "crenel/core/scalar.h"
#include "crenel/tensor/tensor.h"

// Moving elements between tensors and host memory. Reading raises under `vmap`, where a tensor
// stands for many, and for a jagged tensor.
namespace crenel {

/// Copies contiguous elements of `dtype`.
Array array_from_host(const void* data, const Shape& shape, DType dtype,
                      Device device = Device::Cpu);
inline Tensor from_host(const void* data, const Shape& shape, DType dtype) {
  return Tensor(array_from_host(data, shape, dtype));
}

/// A 1-D int64 tensor.
Tensor from_integers(std::span<const int64_t> integers, Device device = Device::Cpu);

/// Writes the elements in row-major order, converted to `dtype`.
void to_host(const Tensor& tensor, DType dtype, void* data);
std::vector<int64_t> to_integers(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

/// The only element.
Scalar item(const Tensor& tensor);

/// The tensor's own memory, to share with another library. Raises if it requires grad, since a
/// write there would escape the graph.
Array shared_array(const Tensor& tensor);

}  // namespace crenel
