#pragma once

#include <type_traits>

#include "crenel/kernels/linalg_kernels.h"

namespace crenel::cpu::linalg {

#define CRENEL_DECLARE(name) std::remove_pointer_t<decltype(LinalgKernels::name)> name
CRENEL_DECLARE(lu);
CRENEL_DECLARE(lu_solve);
CRENEL_DECLARE(determinant);
CRENEL_DECLARE(log_determinant);
CRENEL_DECLARE(adjugate);
CRENEL_DECLARE(triangular_solve);
CRENEL_DECLARE(cholesky);
CRENEL_DECLARE(qr);
CRENEL_DECLARE(eigh);
CRENEL_DECLARE(svd);
CRENEL_DECLARE(least_squares);
#undef CRENEL_DECLARE

}  // namespace crenel::cpu::linalg

namespace crenel::cpu {

inline constexpr LinalgKernels kLinalgKernels{
    .lu = linalg::lu,
    .lu_solve = linalg::lu_solve,
    .determinant = linalg::determinant,
    .log_determinant = linalg::log_determinant,
    .adjugate = linalg::adjugate,
    .triangular_solve = linalg::triangular_solve,
    .cholesky = linalg::cholesky,
    .qr = linalg::qr,
    .eigh = linalg::eigh,
    .svd = linalg::svd,
    .least_squares = linalg::least_squares,
};

}  // namespace crenel::cpu
