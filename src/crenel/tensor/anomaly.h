#pragma once

#include <string>

#include "crenel/tensor/tensor.h"

namespace crenel {

/// While it is on, in the whole process, each node notes where it was made, and an error in the
/// backward pass says so.
struct AnomalyMode {
  static AnomalyMode current();
  static void set(AnomalyMode mode);

  bool is_on() const { return describe_call_site != nullptr; }

  std::string (*describe_call_site)() = nullptr;

  /// Whether a backward rule that returns NaN is such an error.
  bool check_nan = true;
};

/// Whether any element of any sample is NaN.
bool holds_nan(const Tensor& tensor);

}  // namespace crenel
