#include "crenel/kernels/cpu/offsets.h"

#include <atomic>

#include "crenel/kernels/cpu/operands.h"
#include "crenel/kernels/cpu/rows.h"
#include "crenel/kernels/cpu/strided_loop.h"

namespace crenel::cpu {
namespace {

/// The sign bit is set if any id is outside [least, most]. Without branches, the loop vectorises.
uint64_t range_bits(const int64_t* ids, int64_t count, int64_t step, uint64_t least,
                    uint64_t most) {
  constexpr int64_t kRun = 32;
  const auto bits_of = [=](uint64_t id) { return (id - least) | (most - id); };
  uint64_t bits = 0;
  int64_t at = 0;
  for (; step == 1 && at + kRun <= count; at += kRun) {
    for (int64_t i = 0; i < kRun; ++i) bits |= bits_of(ids[at + i]);
  }
  for (; at < count; ++at) bits |= bits_of(ids[at * step]);
  return bits;
}

void check_range(const Array& ids, int64_t size, const IdRule& rule) {
  const int64_t least = rule.wraps ? -size : 0;
  std::atomic<bool> failed = false;
  for_each_block({}, ids, kElementsPerThread, [&](const Block& block) {
    const Plane& plane = block.planes[0];
    uint64_t bits = 0;
    for (int64_t r = 0; r < block.rows; ++r) {
      bits |=
          range_bits(plane.row<int64_t>(r), block.columns, plane.column_stride, least, size - 1);
    }
    if (static_cast<int64_t>(bits) < 0) failed = true;
  });
  if (!failed) return;
  // Searched again in order, so that the message does not depend on the threads.
  const Array all = as_contiguous(ids, DType::Int64);
  const int64_t* first = all.data<int64_t>();
  const auto is_bad = [=](int64_t id) { return id < least || id >= size; };
  fail(rule.error, "index ", *std::find_if(first, first + all.numel(), is_bad),
       " is out of bounds for a dimension of size ", size, ".");
}

void add_displacements(const Array& ids, Displacement displacement, const Array& total) {
  const Array* const inputs[] = {&ids};
  for_each_block(inputs, total, kElementsPerThread, [&](const Block& block) {
    const Plane to = block.planes[0];
    const Plane from = block.planes[1];
    const Displacement displace = displacement;
    for (int64_t r = 0, columns = block.columns; r < block.rows; ++r) {
      int64_t* sum = to.row<int64_t>(r);
      const int64_t* id = from.row<int64_t>(r);
      for (int64_t c = 0; c < columns; ++c) {
        sum[c * to.column_stride] += displace(id[c * from.column_stride]);
      }
    }
  });
}

}  // namespace

Located locate(const Array& table, const Addresses& addresses, const Shape& grid) {
  Strides strides(grid.size(), 0);
  SmallVector<Displacement, 4> displacements;
  for (int64_t d = 0; d < table.dim(); ++d) {
    if (addresses.follows[d] != kIndexed) {
      strides[addresses.follows[d]] = table.stride(d);
      continue;
    }
    check_range(*addresses.ids[displacements.size()], table.size(d), addresses.rule);
    displacements.push_back({table.size(d), table.stride(d)});
  }
  Array origins(table.storage(), table.dtype(), grid, std::move(strides), table.offset());
  if (displacements.size() == 1 || numel(grid) == 0) {
    return {std::move(origins), *addresses.ids[0], displacements[0]};
  }

  Shape shape;
  for (const Array* ids : addresses.ids) shape = broadcast_shapes(shape, ids->shape());
  Array total = Array::empty(shape, DType::Int64);
  fill(0, total);
  for (int64_t i = 0; i < displacements.size(); ++i) {
    add_displacements(*addresses.ids[i], displacements[i], total);
  }
  return {std::move(origins), std::move(total), {.size = 0, .stride = 1}};
}

}  // namespace crenel::cpu
