#pragma once

#include "crenel/ops/write.h"

namespace crenel {

/// A view with one more dim, of size 2, that holds the real and imaginary parts.
Tensor view_as_real(const Tensor& input);

/// The inverse view. The last dim must have size 2 and stride 1, and all else be even.
Tensor view_as_complex(const Tensor& input);

/// A view of the real parts, or the input itself if it is not complex.
Tensor real(const Tensor& input);

/// A view of the imaginary parts of a complex tensor.
Tensor imag(const Tensor& input);

/// A conjugated copy, or the input itself if it is not complex.
Tensor conj(const Tensor& input);

// The two operands are both float32 or both float64.
Tensor complex(const Tensor& real, const Tensor& imag, const Into& into = {});
Tensor polar(const Tensor& abs, const Tensor& angle, const Into& into = {});

}  // namespace crenel
