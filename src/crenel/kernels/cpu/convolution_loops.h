#pragma once

#include "crenel/kernels/cpu/convolution_plan.h"

// The vector loops of a convolution. See Note [Convolution as a product].
namespace crenel::cpu::conv {

/// Rows that are contiguous.
template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column) const { return {data + row * stride + column, stride}; }
  operator Rows<const T>() const { return {data, stride}; }
};

/// sums += a * b, where a is [rows, depth] and b is [depth, columns]. The rows of b and of the sums
/// are read and written up to a whole vector.
template <class T>
struct Update {
  Rows<const T> a;
  Rows<const T> b;
  Rows<T> sums;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// T is float, double or, for the first two, uint64_t.
template <class T>
struct Loops {
  /// Copies some of a group's planes out of `input`, whose lines are contiguous. Each is followed
  /// by a vector of zeros.
  void (*stage)(const Plan& plan, const Array& input, int64_t group, const Box& box, Range planes,
                Rows<T> staged);

  /// The bits of a sum do not depend on its place.
  void (*multiply)(const Update<T>& update);

  /// The same for one column of b, which is contiguous.
  void (*multiply_column)(const Update<T>& update);

  /// Turns `count` rows of `length` elements into columns, with zeros up to a whole vector.
  void (*transpose)(Rows<const T> source, int64_t count, int64_t length, Rows<T> target);
};

/// For the processor's best instruction set.
void choose(Loops<float>& loops);
void choose(Loops<double>& loops);
void choose(Loops<uint64_t>& loops);

}  // namespace crenel::cpu::conv
