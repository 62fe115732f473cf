#include <cstring>

#include "crenel/kernels/cpu/index_kernels.h"
#include "crenel/kernels/cpu/offsets.h"
#include "crenel/kernels/cpu/rows.h"
#include "crenel/kernels/cpu/strided_loop.h"

namespace crenel::cpu {
namespace {

template <class T>
void gather_block(const Block& block, Displacement displace) {
  const Plane out = block.planes[0];
  const Plane origins = block.planes[1];
  const Plane ids = block.planes[2];
  const int64_t columns = block.columns;
  const bool copies_rows =
      ids.column_stride == 0 && origins.column_stride == 1 && out.column_stride == 1;
  const bool reads_one_row = ids.column_stride == 1 && origins.column_stride == 0 &&
                             out.column_stride == 1 && displace.stride == 1;
  for (int64_t r = 0; r < block.rows; ++r) {
    T* to = out.row<T>(r);
    const T* from = origins.row<T>(r);
    const int64_t* id = ids.row<int64_t>(r);
    if (copies_rows) {
      std::memcpy(to, from + displace(*id), columns * sizeof(T));
    } else if (reads_one_row) {
      const Displacement wrap{displace.size, 1};
#pragma GCC unroll 4
      for (int64_t c = 0; c < columns; ++c) to[c] = from[wrap(id[c])];
    } else {
      for (int64_t c = 0; c < columns; ++c) {
        to[c * out.column_stride] =
            from[c * origins.column_stride + displace(id[c * ids.column_stride])];
      }
    }
  }
}

}  // namespace

void gather(const Array& table, const Addresses& addresses, const Array& out) {
  const Located located = locate(table, addresses, out.shape());
  const Array* const inputs[] = {&located.origins, &located.ids};
  for_each_block(inputs, out, kElementsPerThread / 2, [&](const Block& block) {
    with_element_of_size(itemsize(out.dtype()), [&](auto element) {
      gather_block<decltype(element)>(block, located.displacement);
    });
  });
}

}  // namespace crenel::cpu
