#pragma once

#include <array>

#include "crenel/kernels/index_kernels.h"

namespace crenel::cpu {

/// How many elements past its place in `Located::origins` an id leads.
struct Displacement {
  int64_t operator()(int64_t id) const { return (id < 0 ? id + size : id) * stride; }

  int64_t size;
  int64_t stride;
};

/// `Addresses`, reduced to one array of ids that are known to be in range.
struct Located {
  /// Shaped like the grid: the element that each position would reach if all its ids were 0.
  Array origins;
  Array ids;
  Displacement displacement;
};

/// Raises for the first id that is out of range.
Located locate(const Array& table, const Addresses& addresses, const Shape& grid);

/// Calls `body` with a value of a type of `bytes` bytes, which is a dtype's size.
template <class Body>
void with_element_of_size(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: return body(std::array<uint64_t, 2>{});
  }
}

}  // namespace crenel::cpu
