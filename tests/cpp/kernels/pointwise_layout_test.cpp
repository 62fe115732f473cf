#include <cmath>

#include "crenel/core/error.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/pointwise_op.h"
#include "kernel_test_support.h"

namespace crenel::test {
namespace {

using Op = PointwiseOp;

void run(Op op, DType compute, const std::vector<Array>& operands, const Array& out) {
  std::vector<const Array*> inputs;
  for (const Array& operand : operands) inputs.push_back(&operand);
  cpu::pointwise(op, compute, inputs, out);
}

std::vector<double> values_of(const Array& array) {
  const Array doubles = cpu::converted_copy(array, DType::Float64);
  return {doubles.data<double>(), doubles.data<double>() + doubles.numel()};
}

/// Arrays of small integers, which every dtype holds exactly, in random layouts.
class RandomLayouts {
 public:
  int64_t below(int64_t bound) { return static_cast<int64_t>(engine_() % bound); }

  Array array(const Shape& shape, DType dtype) {
    if (shape.empty()) return cpu::converted_copy(array({1}, dtype).select(0, 0), dtype);
    Dims order = all_dims(shape.size());
    if (below(3) == 0) std::shuffle(order.begin(), order.end(), engine_);
    const int64_t dim = below(shape.size()), start = below(2), step = 1 + below(5) / 4;
    const Shape whole = with_size(shape, dim, start + shape[dim] * step);
    const Array values = Array::empty(whole, DType::Int64);
    std::generate_n(values.data<int64_t>(), values.numel(), [&] { return below(11); });
    const Array base = Array::empty(whole, order, dtype, Device::Cpu);
    cpu::copy(values, base);
    return base.slice(dim, start, shape[dim], step);
  }

  Shape broadcastable_to(Shape shape) {
    if (below(2) == 0) return shape;
    for (int64_t& size : shape) size = below(2) == 0 ? 1 : size;
    return shape.slice(below(shape.size() + 1));
  }

  DType usually(DType dtype) { return below(3) > 0 ? dtype : static_cast<DType>(1 + below(11)); }

 private:
  std::mt19937 engine_{1};
};

std::vector<std::byte> bytes_of(const Array& array) {
  return {array.storage()->data(), array.storage()->data() + array.storage()->bytes()};
}

TEST(Pointwise, FollowsAnyStridesBroadcastsAndDTypesAndWritesOnlyItsView) {
  const int64_t threads = get_num_threads();
  set_num_threads(3);
  RandomLayouts random;
  on_every_instruction_set([&] {
    for (int round = 0; round < 250; ++round) {
      const int64_t sizes[] = {1, 2, 3, 7, 8, 17, 33, 64, 257, 1025};
      const DType computes[] = {DType::Float32, DType::Float64, DType::Int64, DType::Complex128};
      const DType compute = computes[round % 4];
      Shape shape{sizes[random.below(3)], sizes[random.below(7)], sizes[random.below(10)]};
      if (random.below(4) == 0) std::swap(shape[1], shape[2]);
      const Array out = random.array(shape, random.usually(compute));
      std::vector<Array> inputs;
      for (int k = 0; k < 3; ++k) {
        inputs.push_back(random.array(random.broadcastable_to(shape), random.usually(compute)));
      }
      if (random.below(4) == 0) inputs[random.below(3)] = out;

      std::vector<double> expected = values_of(inputs[0].expand(shape));
      const auto b = values_of(inputs[1].expand(shape)), c = values_of(inputs[2].expand(shape));
      for (size_t i = 0; i < expected.size(); ++i) expected[i] += b[i] * c[i];
      const Array original = cpu::converted_copy(out, out.dtype());
      const auto storage_before = bytes_of(out);

      run(Op::add_scaled, compute, inputs, out);
      ASSERT_TRUE(values_of(out) == expected) << "round " << round;
      cpu::copy(original, out);
      ASSERT_TRUE(bytes_of(out) == storage_before) << "round " << round;
    }
  });
  set_num_threads(threads);
}

TEST(Pointwise, GivesAnElementTheSameBitsAtAnyPosition) {
  const Array x = random_array<float>({70}, 1), t = random_array<float>({70}, 2);
  on_every_instruction_set([&] {
    for (const Op op : {Op::gelu_backward, Op::gelu_tanh_backward, Op::tanh_backward}) {
      const Array whole = Array::empty({70}, DType::Float32);
      run(op, DType::Float32, {t, x}, whole);
      for (int64_t count = 0; count < 70; ++count) {
        const Array part = Array::empty({count}, DType::Float32);
        run(op, DType::Float32, {t.slice(0, 1, count), x.slice(0, 1, count)}, part);
        ASSERT_EQ(values_of(part), values_of(whole.slice(0, 1, count)));
      }
    }
  });
}

TEST(Pointwise, GivesTheSameBitsAtAnyThreadCount) {
  const Array x = random_array<float>({301, 203}, 1).slice(1, 1, 201);
  for (const Op op : {Op::gelu, Op::log, Op::sin}) {
    expect_same_bits_at_any_thread_count([&] {
      Array out = Array::empty(x.shape(), DType::Float32);
      run(op, DType::Float32, {x}, out);
      return out;
    });
  }
}

TEST(Pointwise, ComparesIntoBoolsAndSelectsByThem) {
  const Array x = random_array<float>({2501}, 1), zero = array_of<double>({0}, {});
  const Array mask = Array::empty(x.shape(), DType::Bool);
  const Array out = Array::empty(x.shape(), DType::Float32);
  run(Op::gt, DType::Float32, {x, zero}, mask);
  run(Op::where, DType::Float32, {mask, x, array_of<float>({-INFINITY}, {})}, out);
  for (int64_t i = 0; i < x.numel(); ++i) {
    ASSERT_EQ(at<uint8_t>(mask, i), at<float>(x, i) > 0 ? 1 : 0);
    ASSERT_EQ(at<float>(out, i), at<float>(x, i) > 0 ? at<float>(x, i) : -INFINITY);
  }
}

TEST(Pointwise, TreatsBoolsAsZeroAndOne) {
  const Array a = Array::empty({2}, DType::Bool), out = Array::empty({2, 2}, DType::Bool);
  at<uint8_t>(a, 0) = 0;
  at<uint8_t>(a, 1) = 200;
  const std::pair<Op, std::vector<double>> truth_tables[] = {
      {Op::add, {0, 1, 1, 1}}, {Op::mul, {0, 0, 0, 1}}, {Op::logical_and, {0, 0, 0, 1}},
      {Op::eq, {1, 0, 0, 1}},  {Op::gt, {0, 1, 0, 0}},  {Op::pow, {1, 1, 0, 1}}};
  for (const auto& [op, expected] : truth_tables) {
    run(op, DType::Int64, {a, *a.view({2, 1})}, out);
    EXPECT_EQ(values_of(out), expected);
  }
}

TEST(Pointwise, RaisesOnAZeroDivisorBeforeItWrites) {
  const Array x = Array::empty({40000}, DType::Int32), divisor = Array::empty({40000}, DType::Int8);
  cpu::fill(6, x);
  cpu::fill(2, divisor);
  at<int8_t>(divisor, 39999) = 0;
  for (const Op op : {Op::floor_divide, Op::trunc_divide}) {
    EXPECT_THROW(run(op, DType::Int64, {x, divisor}, x), Error);
    EXPECT_TRUE(values_of(x) == std::vector<double>(40000, 6));
    const Array nothing = x.slice(0, 0, 0);
    EXPECT_NO_THROW(run(op, DType::Int64, {nothing, divisor.select(0, 39999)}, nothing));
  }
}

}  // namespace
}  // namespace crenel::test
