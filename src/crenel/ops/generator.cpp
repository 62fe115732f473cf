#include "crenel/ops/generator.h"

#include <random>
#include <vector>

#include "crenel/core/error.h"
#include "crenel/tensor/host.h"
#include "crenel/tensor/value.h"

namespace crenel {
namespace {

uint64_t system_seed() {
  std::random_device source;
  return uint64_t{source()} << 32U | source();
}

/// SplitMix64's output function, a bijection: no two streams of one seed share a key.
uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

}  // namespace

Generator& Generator::manual_seed(uint64_t seed) {
  const std::scoped_lock lock(mutex_);
  state_ = {seed, 0};
  return *this;
}

uint64_t Generator::seed() {
  const uint64_t picked = system_seed();
  manual_seed(picked);
  return picked;
}

uint64_t Generator::initial_seed() const {
  const std::scoped_lock lock(mutex_);
  return state_.seed;
}

Tensor Generator::get_state() const {
  const std::scoped_lock lock(mutex_);
  return from_host(&state_, {sizeof(State)}, DType::UInt8);
}

Generator& Generator::set_state(const Tensor& state) {
  const OpScope op("set_state");
  CRENEL_CHECK(state.dtype() == DType::UInt8, TypeError,
               "the state must be the uint8 tensor from get_state(), but is ", state.dtype(), ".");
  CRENEL_CHECK(state.shape() == Shape{sizeof(State)}, RuntimeError, "the state must be the ",
               sizeof(State), " bytes from crenel's get_state(), but has shape ", state.shape(),
               ".");
  const std::scoped_lock lock(mutex_);
  to_host(state, DType::UInt8, &state_);
  return *this;
}

Generator::State Generator::advance(uint64_t streams) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(state_, {state_.seed, state_.streams_used + streams});
}

Tensor Generator::next_keys(const Shape& shape, Device device) {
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
  const State state = advance(keys.size());
  uint64_t stream = scramble(state.seed) + state.streams_used;
  for (uint64_t& key : keys) key = scramble(++stream);

  ValueRef value = make_ref<Value>(array_from_host(keys.data(), sizes, DType::Int64, device));
  for (const Ref<Level>& level : mapped) value = box(level, value);
  return Tensor(value);
}

Generator& default_generator() {
  static Generator instance(system_seed());
  return instance;
}

}  // namespace crenel
