#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <numeric>

#include "crenel/kernels/cpu/operands.h"
#include "kernel_test_support.h"

namespace crenel::test {

/// Memory that ends at a page which faults when touched.
class FencedMemory final : public RefCounted {
 public:
  explicit FencedMemory(int64_t bytes)
      : page_(sysconf(_SC_PAGESIZE)),
        usable_((bytes + page_ - 1) / page_ * page_),
        start_(static_cast<std::byte*>(mmap(nullptr, usable_ + page_, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(fence(), page_, PROT_NONE);
  }
  ~FencedMemory() override { munmap(start_, usable_ + page_); }
  std::byte* fence() const { return start_ + usable_; }

 private:
  int64_t page_;
  int64_t usable_;
  std::byte* start_;
};

/// A copy of [G, H, T, D] laid out as [G, T, H, D + gap], with NaN in the gaps and a fence right
/// after the last element.
inline Array token_major(const Array& source, DType dtype, int64_t gap) {
  if (source.numel() == 0) return Array::empty(source.shape(), dtype);
  const int64_t head = source.size(3) + gap;
  const int64_t token = source.size(1) * head;
  const int64_t group = source.size(2) * token;
  const int64_t bytes = (source.size(0) * group - gap) * itemsize(dtype);
  const Ref<FencedMemory> memory = make_ref<FencedMemory>(bytes);
  std::memset(memory->fence() - bytes, 0xFF, bytes);
  Array array(Storage::borrow(memory->fence() - bytes, bytes, memory, true), dtype, source.shape(),
              {group, head, token, 1});
  cpu::copy(source, array);
  return array;
}

inline Array offsets_of(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return array_of(offsets, {std::ssize(offsets)});
}

struct AttentionCase {
  std::vector<int64_t> queries;
  std::vector<int64_t> keys = queries;
  int64_t width = 8;
  int64_t value_width = width;
  int64_t groups = 1;
  int64_t heads = 1;
  int64_t key_heads = heads;
  bool causal = false;
  double dropout = 0;
};

struct AttentionProblem {
  AttentionInputs inputs;
  Array grad;
};

inline AttentionProblem make_problem(const AttentionCase& c, DType dtype) {
  const int64_t queries = std::reduce(c.queries.begin(), c.queries.end());
  const int64_t keys = std::reduce(c.keys.begin(), c.keys.end());
  unsigned seed = 0;
  const auto random = [&](int64_t heads, int64_t rows, int64_t width) {
    return token_major(random_array<float>({c.groups, heads, rows, width}, ++seed), dtype, 3);
  };
  AttentionInputs inputs;
  inputs.query = random(c.heads, queries, c.width);
  inputs.key = random(c.key_heads, keys, c.width);
  inputs.value = random(c.key_heads, keys, c.value_width);
  inputs.query_offsets = offsets_of(c.queries);
  inputs.key_offsets = offsets_of(c.keys);
  inputs.scale = 1 / std::sqrt(c.width);
  inputs.causal = c.causal;
  inputs.dropout = c.dropout;
  if (c.dropout > 0) {
    std::vector<int64_t> streams(c.groups * c.heads);
    std::iota(streams.begin(), streams.end(), int64_t{5} << 40);
    inputs.dropout_keys = array_of(streams, {c.heads, c.groups}).transpose(0, 1);
  }
  return {inputs, random(c.heads, queries, c.value_width)};
}

/// The result, and the gradients of the query, the key and the value.
using AttentionResults = std::array<Array, 4>;

inline AttentionResults filled_results(const AttentionProblem& problem, DType dtype, float value) {
  const auto like = [&](const Array& array) {
    return token_major(array_of<float>({value}, {1, 1, 1, 1}).expand(array.shape()), dtype, 1);
  };
  return {like(problem.grad), like(problem.inputs.query), like(problem.inputs.key),
          like(problem.inputs.value)};
}

inline AttentionResults run_kernels(const AttentionProblem& problem) {
  const Array& query = problem.inputs.query;
  AttentionResults results = filled_results(problem, query.dtype(), NAN);
  const Array statistics =
      Array::empty({query.size(0), query.size(1), query.size(2), 2}, compute_dtype(query.dtype()));
  cpu::attention(problem.inputs, results[0], statistics);
  cpu::attention_backward(problem.inputs, problem.grad, results[0], statistics, results[1],
                          results[2], results[3]);
  return results;
}

/// The definition, a query at a time in double. A masked key is never touched.
inline AttentionResults run_plain_loop(const AttentionProblem& problem) {
  const AttentionInputs& in = problem.inputs;
  const auto wide = [](const Array& array) { return cpu::as_contiguous(array, DType::Float64); };
  const Array query = wide(in.query), key = wide(in.key), value = wide(in.value);
  const Array grad = wide(problem.grad), bias = wide(in.bias);
  AttentionResults results = filled_results(problem, DType::Float64, 0);
  const int64_t width = query.size(3), value_width = value.size(3);
  const double scale = width == 0 ? 1 : in.scale;
  const auto add = [](double factor, const double* row, int64_t count, double* sum) {
    for (int64_t i = 0; i < count; ++i) sum[i] += factor * row[i];
  };

  for (int64_t segment = 0; segment + 1 < in.query_offsets.numel(); ++segment) {
    const int64_t* query_range = &at<int64_t>(in.query_offsets, segment);
    const int64_t* key_range = &at<int64_t>(in.key_offsets, segment);
    const int64_t queries = query_range[1] - query_range[0], keys = key_range[1] - key_range[0];
    const Array dropout =
        Array::empty({query.size(0), query.size(1), queries, keys}, DType::Float64);
    if (in.dropout > 0)
      cpu::attention_dropout(in.dropout_keys, query_range[0], in.dropout, dropout);

    for (int64_t n = 0; n < query.size(0) * query.size(1) * queries; ++n) {
      const int64_t i = n % queries, h = n / queries % query.size(1);
      const int64_t g = n / queries / query.size(1), key_head = h / (query.size(1) / key.size(1));
      const auto of_query = [&](const Array& a) {
        return &at<double>(a, g, h, query_range[0] + i);
      };
      const auto of_key = [&](const Array& a, int64_t j) {
        return &at<double>(a, g, key_head, key_range[0] + j);
      };
      const auto factor = [&](int64_t j) {
        return in.dropout > 0 ? at<double>(dropout, g, h, i, j) : 1;
      };
      const int64_t seen = in.causal ? std::min(keys, i + 1) : keys;
      std::vector<double> weights(seen), grad_weights(seen);
      double top = -1e300, sum = 0, mean = 0;
      for (int64_t j = 0; j < seen; ++j) {
        const double* q = of_query(query);
        weights[j] = scale * std::inner_product(q, q + width, of_key(key, j), 0.0);
        if (bias) weights[j] += of_query(bias)[key_range[0] + j];
        top = std::max(top, weights[j]);
      }
      for (double& weight : weights) sum += weight = std::exp(weight - top);
      if (sum == 0) continue;
      for (int64_t j = 0; j < seen; ++j) {
        const double* v = of_key(value, j);
        weights[j] /= sum;
        grad_weights[j] = factor(j) * std::inner_product(v, v + value_width, of_query(grad), 0.0);
        mean += weights[j] * grad_weights[j];
      }
      for (int64_t j = 0; j < seen; ++j) {
        const double grad_score = scale * weights[j] * (grad_weights[j] - mean);
        add(weights[j] * factor(j), of_key(value, j), value_width, of_query(results[0]));
        add(grad_score, of_key(key, j), width, of_query(results[1]));
        add(grad_score, of_query(query), width, of_key(results[2], j));
        add(weights[j] * factor(j), of_query(grad), value_width, of_key(results[3], j));
      }
    }
  }
  return results;
}

}  // namespace crenel::test
