#include "crenel/ops/order.h"

#include "crenel/kernels/order_kernels.h"
#include "crenel/ops/checks.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/gather.h"
#include "crenel/ops/lift/lift.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/reduction.h"
#include "crenel/tensor/prim/arithmetic.h"
#include "crenel/tensor/prim/shape.h"

// The primitives only find positions. The values, and so all derivatives, come from `gather`.
namespace crenel {
namespace {

/// [A, N, B] to int64 [A, count, B].
struct Positions : Constant {
  explicit Positions(int64_t count) : count(count) {}

  Arrays infer(ArrayInputs in) const final {
    return {Array::empty(with_size(in[0].shape(), 1, count), DType::Int64, in[0].device())};
  }
  Tensors batch(const Batched& in) const final { return batch_by_folding(in); }

  int64_t count;
};

struct ArgSort final : Positions {
  ArgSort(int64_t count, bool descending) : Positions(count), descending(descending) {}
  const char* name() const override { return "argsort"; }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.order->arg_sort(descending, in[0], out[0]);
  }

  bool descending;
};

/// (columns, ranks).
struct ArgSelect final : Positions {
  ArgSelect() : Positions(1) {}
  const char* name() const override { return "kthvalue"; }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.order->arg_select(in[0], in[1], out[0]);
  }
};

struct ArgScan final : Positions {
  ArgScan(int64_t count, Reduce op) : Positions(count), op(op) {}
  const char* name() const override { return op == Reduce::max ? "cummax" : "cummin"; }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.order->arg_scan(op, in[0], out[0]);
  }

  Reduce op;
};

/// (input, one of its elements with no derivative) to that element.
struct Chosen final : AmongTies {
  using AmongTies::AmongTies;
  const char* name() const override { return "median"; }

  void run(const Backend& backend, ArrayInputs in, const Arrays& out) const override {
    backend.copy(in[1], out[0]);
  }

  Tensors batch(const Batched& in) const override {
    return {call<Chosen>({in.expanded(0), in.expanded(1)}, prim::shifted(dims))};
  }
};

/// From [A, N, B] to positions along dim 1.
using Finder = FunctionRef<Tensor(const Tensor& columns)>;
using Part = Tensor ValuesAndIndices::*;

/// A lift gives one result, so a jagged input is searched twice.
template <class Lift>
ValuesAndIndices both_parts(const Lift& lift) {
  return {lift(&ValuesAndIndices::values), lift(&ValuesAndIndices::indices)};
}

/// The shape of what is `found` along `dim`.
Shape shape_along(const Tensor& values, int64_t dim, const Tensor& found) {
  return values.dim() == 0 ? Shape() : with_size(values.shape(), dim, found.size(1));
}

ValuesAndIndices taken(const Tensor& columns, const Tensor& found, const Shape& shape) {
  return {prim::reshape(gather(columns, 1, found), shape), prim::reshape(found, shape)};
}

ValuesAndIndices choose_many(const Tensor& input, int64_t dim, Finder find) {
  check_ordered(input);
  dim = wrap_dim(dim, input.dim());
  const auto dense = [&](const Tensor& values, int64_t along) {
    const Tensor columns = as_columns(values, {along});
    const Tensor found = find(columns);
    return taken(columns, found, shape_along(values, along, found));
  };
  if (!input.structure()) return dense(input, dim);
  return both_parts([&](Part part) {
    return lift_along(input, dim, [&](const auto&... both) { return dense(both...).*part; });
  });
}

ValuesAndIndices choose_one(const Tensor& input, int64_t dim, bool keepdim, Finder find) {
  check_ordered(input);
  const Dims dims = dims_to_reduce(input, {dim});
  const auto dense = [&](const Tensor& values, const Dims& over, bool keep) {
    check_not_empty(values, over);
    const Tensor columns = as_columns(values, over);
    return taken(columns, find(columns), prim::reduced_shape(values.shape(), over, keep));
  };
  if (!input.structure()) return dense(input, dims, keepdim);
  return both_parts([&](Part part) {
    return lift_reduction(input, dims, keepdim,
                          [&](const auto&... all) { return dense(all...).*part; });
  });
}

Tensor find_all(const Tensor& columns, bool descending) {
  return call<ArgSort>({columns}, columns.size(1), descending);
}

Tensor find_median(const Tensor& columns) {
  const int64_t count = columns.size(1);
  const Tensor nans = sum(isnan(columns), {1}, true);
  return call<ArgSelect>({columns, where(eq(nans, 0), (count - 1) / 2, count - nans)});
}

Tensor find_nanmedian(const Tensor& columns) {
  const Tensor last = clamp_min(columns.size(1) - 1 - sum(isnan(columns), {1}, true), 0);
  return call<ArgSelect>({columns, floor_divide(last, 2)});
}

Tensor median_of_all(const Tensor& input, bool skips_nan) {
  check_ordered(input);
  const auto dense = [&](const Tensor& values, const Dims& over, bool /*keep*/) {
    if (values.numel() == 0) {
      CRENEL_CHECK(is_floating(values.dtype()), RuntimeError, "a tensor of shape ", values.shape(),
                   " has no elements, and ", values.dtype(),
                   " has no NaN to stand for its median.");
      return mean(values);
    }
    const Tensor columns = as_columns(values, over);
    const Tensor found = skips_nan ? find_nanmedian(columns) : find_median(columns);
    const Tensor middle = gather(detach(columns), 1, found);
    // A NaN would count as a tie, so those that are skipped get a value that the median is not.
    const Tensor rivals =
        skips_nan ? where(isnan(columns), to(eq(middle, 0), columns.dtype()), columns) : columns;
    return prim::reshape(call<Chosen>({rivals, middle}, Dims{1}), {});
  };
  return lift_reduction(input, all_dims(input.dim()), false, dense);
}

ValuesAndIndices running_extreme(Reduce op, const Tensor& input, int64_t dim) {
  return choose_many(input, dim, [&](const Tensor& columns) {
    return call<ArgScan>({columns}, columns.size(1), op);
  });
}

}  // namespace

ValuesAndIndices sort(const Tensor& input, int64_t dim, bool descending) {
  const OpScope op("sort");
  return choose_many(input, dim,
                     [&](const Tensor& columns) { return find_all(columns, descending); });
}

Tensor argsort(const Tensor& input, int64_t dim, bool descending) {
  const OpScope op("argsort");
  check_ordered(input);
  return lift_along(input, wrap_dim(dim, input.dim()), [&](const Tensor& values, int64_t along) {
    return prim::reshape(find_all(as_columns(values, {along}), descending), values.shape());
  });
}

ValuesAndIndices topk(const Tensor& input, int64_t k, int64_t dim, bool largest) {
  const OpScope op("topk");
  regular_dim(input, wrap_dim(dim, input.dim()));
  return choose_many(input, dim, [&](const Tensor& columns) {
    CRENEL_CHECK(k >= 0 && k <= columns.size(1), RuntimeError, "k must be from 0 to ",
                 columns.size(1), ", the size of dim ", dim, ", but is ", k, ".");
    return call<ArgSort>({columns}, input.dim() == 0 ? 1 : k, largest);
  });
}

ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t dim, bool keepdim) {
  const OpScope op("kthvalue");
  return choose_one(input, dim, keepdim, [&](const Tensor& columns) {
    CRENEL_CHECK(k >= 1 && k <= columns.size(1), RuntimeError, "k must be from 1 to ",
                 columns.size(1), ", the size of dim ", dim, ", but is ", k, ".");
    const Shape shape = with_size(columns.shape(), 1, 1);
    return call<ArgSelect>({columns, prim::constant(k - 1, shape, DType::Int64, columns.device())});
  });
}

ValuesAndIndices median(const Tensor& input, int64_t dim, bool keepdim) {
  const OpScope op("median");
  return choose_one(input, dim, keepdim,
                    [](const Tensor& columns) { return find_median(columns); });
}

ValuesAndIndices nanmedian(const Tensor& input, int64_t dim, bool keepdim) {
  const OpScope op("nanmedian");
  return choose_one(input, dim, keepdim,
                    [](const Tensor& columns) { return find_nanmedian(columns); });
}

Tensor median(const Tensor& input) {
  const OpScope op("median");
  return median_of_all(input, /*skips_nan=*/false);
}

Tensor nanmedian(const Tensor& input) {
  const OpScope op("nanmedian");
  return median_of_all(input, /*skips_nan=*/true);
}

ValuesAndIndices max(const Tensor& input, int64_t dim, bool keepdim) {
  const OpScope op("max");
  return choose_one(input, dim, keepdim,
                    [](const Tensor& columns) { return argmax(columns, 1, true); });
}

ValuesAndIndices min(const Tensor& input, int64_t dim, bool keepdim) {
  const OpScope op("min");
  return choose_one(input, dim, keepdim,
                    [](const Tensor& columns) { return argmin(columns, 1, true); });
}

ValuesAndIndices cummax(const Tensor& input, int64_t dim) {
  const OpScope op("cummax");
  return running_extreme(Reduce::max, input, dim);
}

ValuesAndIndices cummin(const Tensor& input, int64_t dim) {
  const OpScope op("cummin");
  return running_extreme(Reduce::min, input, dim);
}

}  // namespace crenel
