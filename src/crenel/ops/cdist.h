#pragma once

#include <string_view>

#include "crenel/tensor/tensor.h"

namespace crenel {

/// The `p`-norm of each row of [..., N, D] less each row of [..., M, D], as [..., N, M]. Neither
/// it nor its first derivatives hold all the [N, M, D] differences at once.
///
/// For p = 2 a matrix product is far quicker, but loses digits where two points are close.
/// `compute_mode` is "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist", or the default,
/// which uses it for more than 25 rows.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2,
             std::string_view compute_mode = "use_mm_for_euclid_dist_if_necessary");

}  // namespace crenel
