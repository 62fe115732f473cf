#include <algorithm>
#include <complex>

#include "crenel/kernels/cpu/row_folder.h"

namespace crenel::cpu {
namespace {

template <class T>
void multiply_runs(const std::byte* first, const int64_t* offsets, int64_t count, std::byte* out) {
  // Partial products of floats are doubles, so that they seldom overflow where the whole does not.
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, T>;
  constexpr int kChains = 8;
  const T* x = reinterpret_cast<const T*>(first);
  for (int64_t run = 0; run < count; ++run) {
    Wide chains[kChains];
    std::fill_n(chains, kChains, 1);
    int64_t i = offsets[run];
    for (; i + kChains <= offsets[run + 1]; i += kChains) {
#pragma GCC unroll 8
      for (int k = 0; k < kChains; ++k) chains[k] *= x[i + k];
    }
    Wide product = 1;
    for (const Wide chain : chains) product *= chain;
    for (; i < offsets[run + 1]; ++i) product *= x[i];
    reinterpret_cast<T*>(out)[run] = static_cast<T>(product);
  }
}

template <class T>
void multiply_rows(const std::byte* const* rows, int64_t count, int64_t bytes, std::byte* result) {
  const int64_t width = bytes / int64_t{sizeof(T)};
  T* out = reinterpret_cast<T*>(result);
  if (count == 0) return std::fill(out, out + width, T{1});
  if (rows[0] != result) std::copy_n(rows[0], bytes, result);
  for (int64_t r = 1; r < count; ++r) {
    const T* x = reinterpret_cast<const T*>(rows[r]);
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) out[i] *= x[i];
  }
}

}  // namespace

FoldLoops product_loops(DType compute) {
  switch (compute) {
    case DType::Int64: return {multiply_runs<uint64_t>, multiply_rows<uint64_t>};
    case DType::Float32: return {multiply_runs<float>, multiply_rows<float>};
    case DType::Float64: return {multiply_runs<double>, multiply_rows<double>};
    default: return {nullptr, multiply_rows<std::complex<double>>};
  }
}

}  // namespace crenel::cpu
