#pragma once

#include "crenel/kernels/window_kernels.h"

namespace crenel::cpu {

kernel::Convolve convolve_to_output;
kernel::Convolve convolve_to_input;
kernel::Convolve convolve_to_weight;
kernel::SumBands sum_bands;
kernel::SumBands sum_bands_transposed;
kernel::MaxOfBands max_of_bands;

inline constexpr WindowKernels kWindowKernels{
    .convolve_to_output = convolve_to_output,
    .convolve_to_input = convolve_to_input,
    .convolve_to_weight = convolve_to_weight,
    .sum_bands = sum_bands,
    .sum_bands_transposed = sum_bands_transposed,
    .max_of_bands = max_of_bands,
};

}  // namespace crenel::cpu
