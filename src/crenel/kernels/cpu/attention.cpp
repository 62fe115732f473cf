#include "crenel/kernels/cpu/operands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "crenel/kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "crenel/kernels/cpu/attention_backward-inl.h"
#include "crenel/kernels/cpu/attention_forward-inl.h"

HWY_BEFORE_NAMESPACE();
namespace crenel::cpu::HWY_NAMESPACE::attend {

/// Fills contiguous [queries, keys].
template <class T>
void write_dropout(uint64_t stream, double probability, int64_t first_row, int64_t queries,
                   int64_t keys, T* out) {
  HWY_ALIGN T factors[kTileSize];
  for (int64_t key = 0; key < keys; key += kKeyBlock) {
    const Window window{0, queries, key, std::min(kKeyBlock, keys - key), false};
    dropout_factors(stream, probability, first_row, window, factors);
    for (int64_t i = 0; i < window.queries; ++i) {
      for (int64_t j = 0; j < window.keys; ++j) {
        out[i * keys + key + j] = factors[j * kQueryPanel + i];
      }
    }
  }
}

template <class T>
void all_dropout(const Array& streams, int64_t first_query, double probability, const Array& out) {
  const int64_t queries = out.size(2);
  const int64_t keys = out.size(3);
  const int64_t panels = (queries + kQueryPanel - 1) / kQueryPanel;
  const int64_t grain = 1 + 4 * kTileSize / (std::min(queries, kQueryPanel) * keys);
  parallel_for(streams.numel() * panels, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t head = index / panels;
      const int64_t query = index % panels * kQueryPanel;
      write_dropout(streams.data<int64_t>()[head], probability, first_query + query,
                    std::min(kQueryPanel, queries - query), keys,
                    out.data<T>() + (head * queries + query) * keys);
    }
  });
}

}  // namespace crenel::cpu::HWY_NAMESPACE::attend

namespace crenel::cpu::HWY_NAMESPACE {
namespace {

kernel::Attention* forward_kernel(DType dtype) {
  return dtype == DType::Float32 ? attend::forward<float> : attend::forward<double>;
}

kernel::AttentionBackward* backward_kernel(DType dtype) {
  return dtype == DType::Float32 ? attend::backward<float> : attend::backward<double>;
}

kernel::AttentionDropout* dropout_kernel(DType dtype) {
  return dtype == DType::Float32 ? attend::all_dropout<float> : attend::all_dropout<double>;
}

}  // namespace
}  // namespace crenel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace crenel::cpu {
namespace {

HWY_EXPORT(forward_kernel);
HWY_EXPORT(backward_kernel);
HWY_EXPORT(dropout_kernel);

/// Converts only the distinct elements, so that a broadcast bias stays small.
Array converted_bias(const Array& bias, DType dtype) {
  if (!bias || bias.dtype() == dtype) return bias;
  Array distinct = bias;
  for (int64_t dim = 0; dim < bias.dim(); ++dim) {
    if (bias.stride(dim) == 0 && bias.size(dim) > 1) distinct = distinct.slice(dim, 0, 1);
  }
  return converted_copy(distinct, dtype).expand(bias.shape());
}

AttentionInputs as_rows(AttentionInputs inputs, DType dtype) {
  for (Array* array : {&inputs.query, &inputs.key, &inputs.value}) {
    *array = cpu::as_rows(*array, dtype);
  }
  inputs.bias = converted_bias(inputs.bias, dtype);
  return inputs;
}

}  // namespace

void attention(const AttentionInputs& inputs, const Array& out, const Array& statistics) {
  if (statistics.numel() == 0) return;
  const DType dtype = statistics.dtype();
  const Array wide = widened_output(out, dtype);
  HWY_DYNAMIC_DISPATCH(forward_kernel)(dtype)(as_rows(inputs, dtype), wide, statistics);
  finish_output(wide, out);
}

void attention_backward(const AttentionInputs& inputs, const Array& grad, const Array& result,
                        const Array& statistics, const Array& grad_query, const Array& grad_key,
                        const Array& grad_value) {
  if (grad_query.numel() + grad_key.numel() + grad_value.numel() == 0) return;
  const DType dtype = statistics.dtype();
  const Array wide_query = widened_output(grad_query, dtype);
  const Array wide_key = widened_output(grad_key, dtype);
  const Array wide_value = widened_output(grad_value, dtype);
  kernel::AttentionBackward* const backward = HWY_DYNAMIC_DISPATCH(backward_kernel)(dtype);
  backward(as_rows(inputs, dtype), as_rows(grad, dtype), as_rows(result, dtype),
           as_rows(statistics, dtype), wide_query, wide_key, wide_value);
  finish_output(wide_query, grad_query);
  finish_output(wide_key, grad_key);
  finish_output(wide_value, grad_value);
}

void attention_dropout(const Array& keys, int64_t first_query, double dropout, const Array& out) {
  if (out.numel() == 0) return;
  const Array wide = widened_output(out, compute_dtype(out.dtype()));
  kernel::AttentionDropout* const write = HWY_DYNAMIC_DISPATCH(dropout_kernel)(wide.dtype());
  write(as_contiguous(keys, DType::Int64), first_query, dropout, wide);
  finish_output(wide, out);
}

}  // namespace crenel::cpu
#endif
