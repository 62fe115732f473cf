#include "crenel/kernels/cpu/linalg/kernels.h"
#include "crenel/kernels/cpu/linalg/matrices.h"

// Factorisations by orthogonal transformations. Those that iterate never see NaN or inf, on which
// LAPACK may print an error or not return.
namespace crenel::cpu::linalg {
namespace {

constexpr int kColumns = LAPACK_COL_MAJOR;

/// LAPACK works out the length of its workspace in 32 bits, so a bound on it must fit in them.
void check_workspace(double squares, double order, double lines) {
  constexpr double kPerLine = 128;
  to_lapack(squares * order * order + kPerLine * lines);
}

template <class T>
void set_identity(T* matrix, int64_t rows, int64_t columns) {
  std::fill_n(matrix, rows * columns, T{0});
  for (int64_t i = 0; i < std::min(rows, columns); ++i) matrix[i * (rows + 1)] = 1;
}

template <class T>
class Eigensolver {
 public:
  Eigensolver(int size, bool vectors) : size_(size), job_(vectors ? 'V' : 'N') {}

  int operator()(T* matrix, Real<T>* values) {
    const auto evd = CRENEL_LAPACK_PAIR(syevd, heevd);
    const int64_t n = size_;
    integers_.resize(3 + 5 * n);
    const int integer_count = static_cast<int>(integers_.size());
    return workspace_.run([&](T* work, int length) {
      if constexpr (kIsComplex<T>) {
        reals_.resize(1 + 5 * n + (job_ == 'V' ? 2 * n * n : 0));
        return evd(kColumns, job_, 'L', size_, matrix, size_, values, work, length, reals_.data(),
                   static_cast<int>(reals_.size()), integers_.data(), integer_count);
      } else {
        return evd(kColumns, job_, 'L', size_, matrix, size_, values, work, length,
                   integers_.data(), integer_count);
      }
    });
  }

 private:
  int size_;
  char job_;
  Workspace<T> workspace_;
  std::vector<Real<T>> reals_;
  std::vector<int> integers_;
};

template <class T>
class SingularSolver {
 public:
  SingularSolver(const Extent& a, char job) : a_(a), job_(job), integers_(8 * a.shorter()) {
    if constexpr (kIsComplex<T>) {
      const int64_t k = a.shorter();
      reals_.resize(job == 'N' ? 7 * k
                               : std::max(5 * k * k + 5 * k, 2 * (a.elements() + k * k) + k));
    }
  }

  int operator()(T* matrix, T* u, Real<T>* values, T* vh) {
    const auto gesdd = CRENEL_LAPACK(gesdd);
    const int vh_rows = job_ == 'A' ? a_.columns : a_.shorter();
    return workspace_.run([&](T* work, int length) {
      const auto run = [&](auto*... scratch) {
        return gesdd(kColumns, job_, a_.rows, a_.columns, matrix, a_.rows, values, u, a_.rows, vh,
                     vh_rows, work, length, scratch...);
      };
      if constexpr (kIsComplex<T>) {
        return run(reals_.data(), integers_.data());
      } else {
        return run(integers_.data());
      }
    });
  }

 private:
  Extent a_;
  char job_;
  Workspace<T> workspace_;
  std::vector<Real<T>> reals_;
  std::vector<int> integers_;
};

/// `sides` has max(M, N) rows, and receives the solutions.
template <class T>
class LeastSquaresSolver {
 public:
  LeastSquaresSolver(const Extent& a, int sides, LstsqDriver driver, double rcond)
      : m_(a.rows), n_(a.columns), sides_(sides), driver_(driver), rcond_(rcond) {
    reals_.resize(std::max(5 * int64_t{a.shorter()}, 2 * int64_t{n_}));
    integers_.resize(n_);
  }

  int operator()(T* matrix, T* sides, Real<T>* values, int* rank) {
    return workspace_.run([&](T* work, int length) {
      const int pitch = std::max(m_, n_);
      if (driver_ == LstsqDriver::gels) {
        const auto gels = CRENEL_LAPACK(gels);
        return gels(kColumns, 'N', m_, n_, sides_, matrix, m_, sides, pitch, work, length);
      }
      const auto run = [&](auto routine, auto* extra, auto*... integers) {
        if constexpr (kIsComplex<T>) {
          return routine(kColumns, m_, n_, sides_, matrix, m_, sides, pitch, extra, rcond_, rank,
                         work, length, reals_.data(), integers...);
        } else {
          return routine(kColumns, m_, n_, sides_, matrix, m_, sides, pitch, extra, rcond_, rank,
                         work, length, integers...);
        }
      };
      if (driver_ == LstsqDriver::gelss) return run(CRENEL_LAPACK(gelss), values);
      if (driver_ == LstsqDriver::gelsy) {
        std::ranges::fill(integers_, 0);  // No column is pinned to the front.
        return run(CRENEL_LAPACK(gelsy), integers_.data());
      }
      const int info = run(CRENEL_LAPACK(gelsd), values, integers_.data());
      if (length < 0) {  // gelsd answers for its other workspaces too.
        reals_.resize(Workspace<T>::length_of(reals_[0]));
        integers_.resize(integers_[0]);
      }
      return info;
    });
  }

 private:
  int m_;
  int n_;
  int sides_;
  LstsqDriver driver_;
  Real<T> rcond_;
  Workspace<T> workspace_;
  std::vector<Real<T>> reals_;
  std::vector<int> integers_;
};

}  // namespace

void qr(const Array& input, const Array& q, const Array& r) {
  if (r.numel() == 0 && (!q || q.numel() == 0)) return;
  const Extent a(input);
  const int k = a.shorter();
  const int q_columns = q ? Extent(q).columns : 0;
  check_workspace(0, 0, std::max(a.columns, q_columns));
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, 2 * a.flops(), [&](int64_t begin, int64_t end) {
      const auto geqrf = CRENEL_LAPACK(geqrf);
      const auto orgqr = CRENEL_LAPACK_PAIR(orgqr, ungqr);
      const bool fits_in_q = q && q_columns >= a.columns;
      std::vector<T> scratch(fits_in_q ? 0 : a.elements());
      std::vector<T> scales(k);
      Workspace<T> factoring;
      Workspace<T> forming;
      for (int64_t index = begin; index < end; ++index) {
        T* basis = q ? q.data<T>() + index * a.rows * q_columns : nullptr;
        T* matrix = fits_in_q ? basis : scratch.data();
        load(input, index, matrix, a.rows);
        factoring.run([&](T* work, int length) {
          return geqrf(kColumns, a.rows, a.columns, matrix, a.rows, scales.data(), work, length);
        });
        for (int64_t j = 0; j < a.columns; ++j) {
          T* column = r.data<T>() + (index * a.columns + j) * k;
          std::fill(std::copy_n(matrix + j * a.rows, std::min<int64_t>(j + 1, k), column),
                    column + k, T{0});
        }
        if (!q) continue;
        if (!fits_in_q) std::copy_n(matrix, int64_t{a.rows} * k, basis);
        forming.run([&](T* work, int length) {
          return orgqr(kColumns, a.rows, q_columns, k, basis, a.rows, scales.data(), work, length);
        });
      }
    });
  });
}

void eigh(const Array& input, const Array& values, const Array& vectors, const Array& info) {
  const Extent a(input);
  check_workspace(vectors ? 2 : 0, a.rows, a.rows);
  std::fill_n(info.data<int>(), a.count, 0);
  if (a.rows == 0) return;
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, 4 * a.flops(), [&](int64_t begin, int64_t end) {
      Eigensolver<T> solve(a.rows, static_cast<bool>(vectors));
      std::vector<T> scratch(vectors ? 0 : a.elements());
      for (int64_t index = begin; index < end; ++index) {
        T* matrix = vectors ? vectors.data<T>() + index * a.elements() : scratch.data();
        load(input, index, matrix, a.rows);
        zero_above_diagonal(matrix, a.rows);
        info.data<int>()[index] = all_finite(matrix, a.elements())
                                      ? solve(matrix, values.data<Real<T>>() + index * a.rows)
                                      : kNotFinite;
      }
    });
  });
}

void svd(const Array& input, const Array& u, const Array& values, const Array& vh,
         const Array& info) {
  const Extent a(input);
  const int k = a.shorter();
  const char job = !u ? 'N' : u.size(-1) == vh.size(-2) ? 'S' : 'A';
  check_workspace(u ? 5 : 0, k, job == 'A' ? std::max(a.rows, a.columns) : k);
  // The complex routine also counts up to twice the elements of a matrix that is nearly square.
  if (u && is_complex(input.dtype())) check_workspace(6, k, k);
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, 8 * a.flops(), [&](int64_t begin, int64_t end) {
      SingularSolver<T> solve(a, job);
      std::vector<T> matrix(a.elements());
      for (int64_t index = begin; index < end; ++index) {
        T* left = u ? entry<T>(u, 2, index) : nullptr;
        T* right = u ? entry<T>(vh, 2, index) : nullptr;
        int& status = info.data<int>()[index];
        load(input, index, matrix.data(), a.rows);
        status = all_finite(matrix.data(), a.elements()) ? 0 : kNotFinite;
        if (k > 0 && status == 0) {
          status = solve(matrix.data(), left, values.data<Real<T>>() + index * k, right);
        } else if (u) {
          set_identity(left, a.rows, u.size(-1));
          set_identity(right, vh.size(-2), a.columns);
        }
      }
    });
  });
}

void least_squares(const Array& input, const Array& b, LstsqDriver driver, double rcond,
                   const Array& solution, const Array& rank, const Array& values,
                   const Array& info) {
  const Extent a(input);
  const Extent x(solution);
  const int k = a.shorter();
  const int64_t pitch = std::max(a.rows, a.columns);
  // With no right-hand side, the drivers print an error or skip the rank.
  const int side_count = std::max(x.columns, 1);
  check_workspace(1, k, 2.0 * a.columns + side_count);
  if (driver == LstsqDriver::gelsd || driver == LstsqDriver::gelss) {
    to_lapack((3.0 * side_count + k + 256) * a.columns + 3.0 * a.rows);
  }
  dispatch(input.dtype(), [&]<class T>(T) {
    for_matrices(a.count, 4 * a.flops(), [&](int64_t begin, int64_t end) {
      LeastSquaresSolver<T> solve(a, side_count, driver, rcond);
      std::vector<T> matrix(a.elements());
      std::vector<T> sides(pitch * side_count);
      for (int64_t index = begin; index < end; ++index) {
        std::ranges::fill(sides, T{0});
        load(input, index, matrix.data(), a.rows);
        if (k > 0) load(b, index, sides.data(), pitch);
        const bool finite =
            all_finite(matrix.data(), a.elements()) && all_finite(sides.data(), std::ssize(sides));
        int found_rank = k;
        int& status = info.data<int>()[index];
        status = finite ? 0 : kNotFinite;
        if (finite && k > 0) {
          Real<T>* singular = values ? values.data<Real<T>>() + index * k : nullptr;
          status = solve(matrix.data(), sides.data(), singular, &found_rank);
        }
        rank.data<int64_t>()[index] = found_rank;
        for (int64_t j = 0; j < x.columns; ++j) {
          std::copy_n(sides.data() + j * pitch, x.rows,
                      solution.data<T>() + index * x.elements() + j * x.rows);
        }
      }
    });
  });
}

}  // namespace crenel::cpu::linalg
