#include "row_test_support.h"

namespace crenel::test {
namespace {

using Integers = std::vector<int64_t>;

constexpr DType kRealDTypes[] = {DType::Float32, DType::Float64, DType::Int64, DType::Float16,
                                 DType::Int8};

Array offsets_of(const Integers& lengths) {
  Integers offsets{0};
  for (const int64_t length : lengths) offsets.push_back(offsets.back() + length);
  return array_of(offsets, {std::ssize(offsets)});
}

/// The segment of each row, as [1, T] ids.
Array ids_of(const Integers& lengths) {
  Integers ids;
  for (int64_t s = 0; s < std::ssize(lengths); ++s) ids.insert(ids.end(), lengths[s], s);
  return array_of(ids, {1, std::ssize(ids)});
}

/// Low ids are far more common than high ones, as words are.
Array skewed_ids(const Shape& shape, int64_t size) {
  std::minstd_rand engine(1);
  Integers ids(numel(shape));
  for (int64_t& id : ids)
    id = static_cast<int64_t>(engine() % (1 + engine() % size) / (1 + engine() % 4));
  return array_of(ids, shape);
}

Values take_by_loop(const Array& table, const Array& ids) {
  const Values values = values_of(table);
  const int64_t width = table.size(-1);
  Values taken;
  for (int64_t g = 0; g < ids.size(0); ++g) {
    for (int64_t m = 0; m < ids.size(1); ++m) {
      const auto first = values.begin() + (g * table.size(-2) + at<int64_t>(ids, g, m)) * width;
      taken.insert(taken.end(), first, first + width);
    }
  }
  return taken;
}

/// Rounded to the dtype of the rows, so that integers wrap.
Values add_by_loop(const Array& rows, const Array& ids, int64_t size) {
  const Values values = values_of(rows);
  const int64_t width = rows.size(-1);
  std::vector<long double> sums(ids.size(0) * size * width);
  const double* next = values.data();
  for (int64_t g = 0; g < ids.size(0); ++g) {
    for (int64_t m = 0; m < ids.size(1); ++m) {
      long double* sum = sums.data() + (g * size + at<int64_t>(ids, g, m)) * width;
      for (int64_t f = 0; f < width; ++f) sum[f] += *next++;
    }
  }
  return values_of(from_values({sums.begin(), sums.end()}, {std::ssize(sums)}, rows.dtype()));
}

Array segment_sums(const Array& rows, const Integers& lengths) {
  Array out = unwritten({std::ssize(lengths), rows.size(1)}, rows.dtype());
  cpu::segment_sum(rows, offsets_of(lengths), out);
  return out;
}

Array added(const Array& rows, const Array& ids, int64_t size) {
  Array out = unwritten({rows.size(0), size, rows.size(2)}, rows.dtype());
  cpu::add_rows(rows, ids, out);
  return out;
}

Array taken(const Array& table, const Array& ids) {
  Array out = unwritten(joined(ids.shape(), {table.size(2)}), table.dtype());
  cpu::take_rows(table, ids, out);
  return out;
}

/// Each row's real and imaginary parts, as a real row twice as wide.
Array parts_of(const Array& complex) {
  const Shape shape = with_size(complex.shape(), complex.dim() - 1, 2 * complex.size(-1));
  return {complex.storage(), real_dtype(complex.dtype()), shape, contiguous_strides(shape)};
}

Array complex_sample(const Shape& shape, DType dtype) {
  return {sample({2 * numel(shape)}, real_dtype(dtype), 2).storage(), dtype, shape,
          contiguous_strides(shape)};
}

struct SegmentCase {
  Integers lengths;
  int64_t width;
};

std::vector<SegmentCase> segment_cases() {
  Integers tiny(20000);
  for (size_t s = 0; s < tiny.size(); ++s) tiny[s] = static_cast<int64_t>(s * s % 7 % 4);
  return {{{}, 3},
          {{0, 0}, 3},
          {{2, 1}, 0},
          {{3, 0, 1, 16, 17, 0}, 1},
          {{3, 0, 1, 16, 17, 0}, 37},
          {{0, 32769, 5, 32768}, 1},
          {{900, 11000}, 3},
          {{129, 128, 0, 257, 129, 1}, 256},
          {{65, 2}, 1100},
          {{0, 2}, 33000},
          {tiny, 1}};
}

TEST(SegmentSum, MatchesALoop) {
  for (const auto& [lengths, width] : segment_cases()) {
    const Array ids = ids_of(lengths);
    for (const DType dtype : kRealDTypes) {
      const Array rows = sample({ids.size(1), width}, dtype, 3);
      const Values expected = add_by_loop(rows, ids, std::ssize(lengths));
      const double scale = 2 * std::sqrt(static_cast<double>(ids.size(1)));
      for (const Array& strided : in_every_layout(rows)) {
        on_every_instruction_set([&, &lengths = lengths] {
          expect_values(segment_sums(strided, lengths), expected, scale);
        });
      }
    }
  }
}

TEST(SegmentSum, AHugeSegmentOfFloatsStaysAccurate) {
  const Array tenths = array_of<float>({0.1F}, {1, 1}).expand({5'000'003, 1});
  for (const Array& rows : {tenths, cpu::converted_copy(tenths, DType::Float32)}) {
    expect_values(segment_sums(rows, {3, 5'000'000}), {3 * double{0.1F}, 5e6 * double{0.1F}}, 0);
  }
}

TEST(SegmentSum, KeepsNaNInItsSegment) {
  const Array rows = from_values({1, kNaN, 2, 3, kInfinity}, {5, 1}, DType::Float32);
  on_every_instruction_set([&] {
    expect_values(segment_sums(rows, {1, 1, 0, 2, 1}), {1, kNaN, 0, 5, kInfinity});
  });
}

TEST(SegmentRepeat, MatchesALoop) {
  for (const auto& [lengths, width] : segment_cases()) {
    const Array ids = ids_of(lengths);
    for (const DType dtype : kRealDTypes) {
      const Array rows = sample({std::ssize(lengths), width}, dtype, 4);
      const Values expected = take_by_loop(rows, ids);
      for (const Array& strided : in_every_layout(rows)) {
        const Array out = unwritten({ids.size(1), width}, dtype);
        cpu::segment_repeat(strided, offsets_of(lengths), out);
        EXPECT_TRUE(values_of(out) == expected) << concat(dtype, " ", out.shape());
      }
    }
  }
}

/// G, M, N and F.
const Shape kLookups[] = {{1, 0, 3, 4},     {0, 2, 3, 4},     {2, 3, 4, 0},    {1, 5, 3, 2},
                          {3, 17, 5, 7},    {3, 40, 50, 9},   {9000, 1, 5, 1}, {1, 30000, 7, 1},
                          {2, 300, 2, 130}, {1, 70, 40, 1100}};

/// Ids with and without gaps, and ids that all groups share.
std::vector<Array> id_layouts(const Shape& lookup) {
  const Array ids = skewed_ids({lookup[0], lookup[1]}, lookup[2]);
  return {ids, with_gaps(ids, 1), skewed_ids({1, lookup[1]}, lookup[2]).expand(ids.shape())};
}

TEST(TakeRows, MatchesALoop) {
  for (const Shape& lookup : kLookups) {
    for (const DType dtype : kRealDTypes) {
      const Array table = sample({lookup[0], lookup[2], lookup[3]}, dtype, 5);
      for (const Array& ids : id_layouts(lookup)) {
        const Values expected = take_by_loop(table, ids);
        for (const Array& strided : in_every_layout(table)) {
          EXPECT_TRUE(values_of(taken(strided, ids)) == expected) << concat(dtype, " ", lookup);
        }
      }
    }
  }
}

TEST(AddRows, MatchesALoop) {
  for (const Shape& lookup : kLookups) {
    for (const DType dtype : kRealDTypes) {
      const Array rows = sample({lookup[0], lookup[1], lookup[3]}, dtype, 6);
      const double scale = 2 * std::sqrt(static_cast<double>(lookup[1]));
      for (const Array& ids : id_layouts(lookup)) {
        const Values expected = add_by_loop(rows, ids, lookup[2]);
        on_every_instruction_set(
            [&] { expect_values(added(rows, ids, lookup[2]), expected, scale); });
        expect_values(added(column_major(rows), ids, lookup[2]), expected, scale);
        expect_values(added(with_gaps(rows, 1), ids, lookup[2]), expected, scale);
      }
    }
  }
}

TEST(AddRows, ManyFloatsIntoOneRowStayAccurate) {
  for (const int64_t width : {1, 8}) {
    const Array rows = array_of<float>({0.1F}, {1, 1, 1}).expand({1, 300'000, width});
    const Array ids = array_of<int64_t>({0}, {1, 1}).expand({1, 300'000});
    expect_values(added(rows, ids, 1), Values(width, 3e5 * double{0.1F}));
  }
}

TEST(RowMoves, TakeComplexNumbers) {
  const Integers lengths{40, 0, 3, 57};
  const Array ids = ids_of(lengths);
  for (const DType dtype : {DType::Complex64, DType::Complex128}) {
    for (const int64_t width : {1, 300}) {
      const Array rows = complex_sample({1, 100, width}, dtype);
      const Values sums = add_by_loop(parts_of(rows), ids, 4);
      expect_values(parts_of(segment_sums(rows.select(0, 0), lengths)), sums, 10);
      expect_values(parts_of(added(rows, ids, 4)), sums, 10);
      EXPECT_TRUE(values_of(parts_of(taken(with_gaps(rows, 2), ids))) ==
                  take_by_loop(parts_of(rows), ids));
    }
  }
}

TEST(RowMoves, AnIdOutOfRangeRaisesEvenIfRowsAreEmpty) {
  for (const int64_t bad : {int64_t{-1}, int64_t{3}, std::numeric_limits<int64_t>::max()}) {
    const Array ids = array_of<int64_t>({0, 2, 1, bad}, {2, 2});
    const std::string words = concat("index ", bad, " is out of bounds for a dimension of size 3");
    for (const int64_t width : {0, 1, 600}) {
      expect_index_error([&] { taken(sample({2, 3, width}, DType::Float32, 7), ids); }, words);
      expect_index_error([&] { added(sample({2, 2, width}, DType::Float32, 7), ids, 3); }, words);
    }
  }
}

TEST(RowMoves, TheFirstOfSeveralBadIdsIsReported) {
  const Array ids = skewed_ids({3, 40000}, 5);
  at<int64_t>(ids, 1, 9000) = 7;
  at<int64_t>(ids, 1, 30000) = 8;
  expect_index_error([&] { taken(sample({3, 5, 1}, DType::Float32, 7), ids); }, "index 7 ");
}

TEST(RowMoves, SumsGiveTheSameBitsAtAnyThreadCount) {
  for (const int64_t width : {1, 3, 70}) {
    const int64_t unit = 60000 / width;
    const Array rows = sample({1, 4 * unit + 9, width}, DType::Float32, 8);
    const Array ids = skewed_ids({1, rows.size(1)}, 20);
    expect_same_bits_at_any_thread_count([&] {
      return segment_sums(rows.select(0, 0), {4, 3 * unit, 0, 5, unit});
    });
    expect_same_bits_at_any_thread_count([&] { return added(rows, ids, 20); });
  }
}

}  // namespace
}  // namespace crenel::test
