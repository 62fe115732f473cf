#include <numeric>
#include <vector>

#include "crenel/kernels/cpu/index_kernels.h"
#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"

namespace crenel::cpu {
namespace {

constexpr int64_t kTile = 2 * kElementsPerThread;

/// Short enough to count in a byte.
constexpr int64_t kRun = 128;

int64_t count_in_run(const uint8_t* flags, int64_t length) {
  if (length < kRun) return length - std::count(flags, flags + length, 0);
  uint8_t count = 0;
  for (int64_t i = 0; i < kRun; ++i) count += flags[i] != 0 ? 1 : 0;
  return count;
}

/// How many elements of a contiguous mask are true before each tile, and then in all.
std::vector<int64_t> tile_starts(const Array& mask) {
  std::vector<int64_t> starts(divide_up(mask.numel(), kTile) + 1);
  parallel_for(mask.numel(), kTile, [&](int64_t begin, int64_t end) {
    const uint8_t* flags = mask.data<uint8_t>();
    for (int64_t at = begin; at < end; at += kRun) {
      starts[at / kTile + 1] += count_in_run(flags + at, std::min(kRun, end - at));
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

/// Turns rising row-major positions into coordinates, and divides only when a row is left.
class Unraveller {
 public:
  explicit Unraveller(const Shape& shape) : shape_(shape), row_(shape.size() - 1) {}

  int64_t* write(int64_t position, int64_t* out) {
    if (position >= row_end_) enter_row(position / shape_.back());
    for (const int64_t coordinate : row_) *out++ = coordinate;
    *out = position - row_end_ + shape_.back();
    return out + 1;
  }

 private:
  void enter_row(int64_t row) {
    row_end_ = (row + 1) * shape_.back();
    for (int64_t d = row_.size() - 1; d >= 0; row /= shape_[d--]) row_[d] = row % shape_[d];
  }

  const Shape& shape_;
  Shape row_;
  int64_t row_end_ = 0;
};

}  // namespace

void count_true(const Array& mask, const Array& out) {
  *out.data<int64_t>() = tile_starts(as_contiguous(mask, DType::Bool)).back();
}

void find_true(const Array& mask, const Array& out) {
  if (out.numel() == 0) return;
  const Array packed = as_contiguous(mask, DType::Bool);
  const std::vector<int64_t> starts = tile_starts(packed);
  parallel_for(mask.numel(), kTile, [&](int64_t begin, int64_t end) {
    const uint8_t* flags = packed.data<uint8_t>();
    int64_t* next = row<int64_t>(out, starts[begin / kTile]);
    Unraveller unraveller(mask.shape());
    for (int64_t at = begin; at < end; at += kRun) {
      const int64_t length = std::min(kRun, end - at);
      if (count_in_run(flags + at, length) == 0) continue;
      // Collected without a branch, which a random mask would mispredict half of the time.
      int64_t found[kRun];
      int64_t count = 0;
      for (int64_t i = at; i < at + length; ++i) {
        found[count] = i;
        count += flags[i] != 0 ? 1 : 0;
      }
      if (mask.dim() == 1) {
        next = std::copy_n(found, count, next);
      } else {
        for (int64_t i = 0; i < count; ++i) next = unraveller.write(found[i], next);
      }
    }
  });
}

}  // namespace crenel::cpu
