#pragma once

// The build includes this first in every file that uses Highway, so that all agree on the targets.
#include <hwy/detect_compiler_arch.h>

// Each target multiplies the kernels' build time, so only AVX-512, AVX2, SSE4, NEON and the
// baseline are kept. The kernels hold vectors in arrays, which SVE's sizeless ones do not allow.
#if HWY_ARCH_X86 && !defined(__AVX512F__)
#define CRENEL_KEPT_TARGETS (HWY_AVX3 | HWY_AVX2 | HWY_SSE4)
#define HWY_DISABLED_TARGETS (((HWY_SSSE3 << 1) - 1) & ~CRENEL_KEPT_TARGETS)
#elif HWY_ARCH_ARM
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif
