#pragma once

#include <array>
#include <cstdint>

#include "crenel/core/array.h"
#include "crenel/core/function_ref.h"

namespace crenel::cpu {

/// Draws are made in chunks of this many, each of which any thread can start on its own. A power
/// of two, so that the low word of the counter never wraps within a chunk.
inline constexpr int64_t kChunk = 1024;

/// Calls `body(row, first, count)` on every chunk of [G, N], in parallel.
void for_each_chunk(const Array& array, FunctionRef<void(int64_t, int64_t, int64_t)> body);

/// Reads a key's stream in order, for samplers that cannot tell how many words they will need.
class RandomStream {
 public:
  /// The chunk that starts at draw `first` gets a stretch of the stream far longer than it can use.
  explicit RandomStream(int64_t key, int64_t first = 0) : key_(key), next_word_(first << 10) {}

  uint64_t bits() {
    if (used_ == buffer_.size()) refill();
    used_ += 2;
    return uint64_t{buffer_[used_ - 1]} << 32U | buffer_[used_ - 2];
  }

  /// Uniform on [0, 1).
  double fraction() { return static_cast<double>(static_cast<int64_t>(bits() >> 11U)) * 0x1p-53; }

  /// Exactly uniform on [0, count), where 0 stands for 2^64: Lemire, "Fast Random Integer
  /// Generation in an Interval" (2019).
  uint64_t below(uint64_t count) {
    if (count == 0) return bits();
    for (;;) {
      const __uint128_t product = static_cast<__uint128_t>(bits()) * count;
      const auto low = static_cast<uint64_t>(product);
      if (low >= count || low >= -count % count) return static_cast<uint64_t>(product >> 64U);
    }
  }

 private:
  void refill();

  std::array<uint32_t, 256> buffer_;
  uint64_t key_;
  int64_t next_word_;
  uint32_t used_ = std::tuple_size_v<decltype(buffer_)>;
};

}  // namespace crenel::cpu
