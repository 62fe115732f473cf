#include "crenel/ops/random.h"

#include <atomic>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/pointwise.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

struct Generator {
  std::atomic<uint64_t> seed{uint64_t{std::random_device()()} << 32U | std::random_device()()};
  std::atomic<uint64_t> streams_used{0};
};

Generator& generator() {
  static Generator instance;
  return instance;
}

/// SplitMix64's output function, a bijection: no two streams of one seed share a key.
uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

/// keys [G] to [G, count].
struct Random final : Constant {
  Random(Distribution distribution, int64_t count, DType dtype)
      : distribution(distribution), count(count), dtype(dtype) {}
  const char* name() const override { return "random"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty({in[0].size(0), count}, dtype, in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.random(distribution, in[0], out[0]);
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  Distribution distribution;
  int64_t count;
  DType dtype;
};

/// [G, N] and keys [G]. The keys give the same mask again, so none is saved.
struct Dropout final : Linear {
  explicit Dropout(double probability) : probability(probability) {}
  const char* name() const override { return "dropout"; }

  Arrays infer(ArrayInputs in) const override {
    return {Array::empty(in[0].shape(), in[0].dtype(), in[0].device())};
  }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.dropout(in[0], in[1], probability, out[0]);
  }

  Cotangent transpose(const Tensor& cotangent, const Saved& saved) const override {
    return reapply({cotangent, saved.input(1)})[0];
  }

  Tensors batch(const Batched& in) const override { return batch_by_folding(in); }

  double probability;
};

/// scale * draw + shift, for each part of a complex number.
Tensor draw(Distribution distribution, const Shape& shape, DType dtype, double scale,
            double shift) {
  check_inexact("the result", dtype);
  if (is_complex(dtype)) {
    const bool normal = distribution == Distribution::normal;
    const double part_scale = normal ? scale / std::numbers::sqrt2 : scale;
    const Tensor real = draw(distribution, shape, real_dtype(dtype), part_scale, shift);
    const Tensor imag =
        draw(distribution, shape, real_dtype(dtype), part_scale, normal ? 0 : shift);
    return add(to(real, dtype), imag, Scalar::complex(0, 1));
  }
  const Tensor keys = next_random_keys({1}, Device::Cpu);
  Tensor result =
      prim::reshape(call<Random>({keys}, distribution, checked_numel(shape), dtype), shape);
  if (scale != 1) mul(result, scale, in_place(result));
  if (shift != 0) add(result, shift, 1, in_place(result));
  return result;
}

Tensor draw_like(Distribution distribution, const Tensor& like, DType dtype, double scale,
                 double shift) {
  return lift_pointwise({like}, [&](const Tensors& values) {
    return draw(distribution, values[0].shape(), dtype, scale, shift);
  });
}

/// Not a write to `empty_like`: inside vmap the draws may differ between samples that share `like`.
Tensor draw_laid_out(Distribution distribution, const Tensor& like, std::optional<DType> dtype,
                     MemoryFormat format) {
  const Dims order = dim_order(like, format);
  Tensor drawn = draw_like(distribution, like, dtype.value_or(like.dtype()), 1, 0);
  if (drawn.array().is_laid_out(order)) return drawn;
  return Tensor(prim::copy(snapshot(drawn), drawn.dtype(), order).value(), drawn.structure());
}

}  // namespace

void manual_seed(uint64_t seed) {
  generator().seed = seed;
  generator().streams_used = 0;
}

uint64_t initial_seed() { return generator().seed; }

Tensor next_random_keys(const Shape& shape, Device device) {
  std::vector<Ref<Level>> mapped;
  Shape sizes;
  for (const Ref<Level>& level : open_levels()) {
    if (level->kind != Level::Kind::Batch || level->randomness == Randomness::Same) continue;
    CRENEL_CHECK(level->randomness == Randomness::Different, RuntimeError,
                 "a random op ran inside vmap. Pass randomness='same' or 'different' to vmap.");
    mapped.push_back(level);
    sizes.push_back(level->batch_size);
  }
  sizes.append(shape);
  std::vector<uint64_t> keys(checked_numel(sizes));
  uint64_t stream = scramble(generator().seed) + generator().streams_used.fetch_add(keys.size());
  for (uint64_t& key : keys) key = scramble(++stream);

  ValueRef value = make_ref<Value>(array_from_host(keys.data(), sizes, DType::Int64, device));
  for (const Ref<Level>& level : mapped) value = box(level, value);
  return Tensor(value);
}

Tensor rand(const Shape& shape, DType dtype) {
  const OpScope op("rand");
  return draw(Distribution::uniform, shape, dtype, 1, 0);
}

Tensor randn(const Shape& shape, DType dtype) {
  const OpScope op("randn");
  return draw(Distribution::normal, shape, dtype, 1, 0);
}

Tensor rand_like(const Tensor& input, std::optional<DType> dtype, MemoryFormat format) {
  const OpScope op("rand_like");
  return draw_laid_out(Distribution::uniform, input, dtype, format);
}

Tensor randn_like(const Tensor& input, std::optional<DType> dtype, MemoryFormat format) {
  const OpScope op("randn_like");
  return draw_laid_out(Distribution::normal, input, dtype, format);
}

Tensor uniform_(const Tensor& tensor, double from, double to) {
  const OpScope op("uniform_");
  CRENEL_CHECK(
      from <= to && std::isfinite(to - from) && Scalar(to - from).fits(real_dtype(tensor.dtype())),
      RuntimeError, "needs a finite range with from <= to, not from ", from, " to ", to, ".");
  const Tensor drawn = draw_like(Distribution::uniform, tensor, tensor.dtype(), to - from, from);
  // Rounding can reach the bound, which the range leaves out.
  return copy_(tensor, is_complex(tensor.dtype()) ? drawn : where(ge(drawn, to), from, drawn));
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  const OpScope op("normal_");
  CRENEL_CHECK(std >= 0, RuntimeError, "std may not be negative, but is ", std, ".");
  return copy_(tensor, draw_like(Distribution::normal, tensor, tensor.dtype(), std, mean));
}

Tensor dropout(const Tensor& input, double p, bool training) {
  const OpScope op("dropout");
  check_probability("p", p);
  if (!training || p == 0) return input;
  check_floating("the input", input.dtype());
  return lift_pointwise({input}, [&](const Tensors& values) {
    const Tensor row = prim::reshape(values[0], {1, values[0].numel()});
    return prim::reshape(call<Dropout>({row, next_random_keys({1}, input.device())}, p),
                         values[0].shape());
  });
}

}  // namespace crenel
