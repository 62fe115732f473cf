#pragma once

#include "crenel/kernels/cpu/kernels.h"

// Brings a kernel's operands into the one form that its inner loop is written for. An array that
// already has that form is returned as it is, and so is an absent one.
namespace crenel::cpu {

inline Array converted_copy(const Array& array, DType dtype) {
  Array result = Array::empty(array.shape(), dtype);
  copy(array, result);
  return result;
}

inline Array as_contiguous(const Array& array, DType dtype) {
  const bool ready = !array || (array.dtype() == dtype && array.is_contiguous());
  return ready ? array : converted_copy(array, dtype);
}

/// Only the last dim is contiguous.
inline Array as_rows(const Array& array, DType dtype) {
  const bool ready =
      !array || (array.dtype() == dtype && (array.stride(-1) == 1 || array.size(-1) <= 1));
  return ready ? array : converted_copy(array, dtype);
}

/// Where to compute `out`: itself, or a contiguous temporary if it is narrower than `dtype`.
inline Array widened_output(const Array& out, DType dtype) {
  return out.dtype() == dtype ? out : Array::empty(out.shape(), dtype);
}

inline void finish_output(const Array& widened, const Array& out) {
  if (widened.dtype() != out.dtype()) copy(widened, out);
}

}  // namespace crenel::cpu
