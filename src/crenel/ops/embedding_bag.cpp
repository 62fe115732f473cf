#include "crenel/ops/embedding_bag.h"

#include <cmath>

#include "crenel/ops/checks.h"
#include "crenel/ops/factories.h"
#include "crenel/ops/lift/packing.h"
#include "crenel/ops/lookup.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/scan.h"
#include "crenel/ops/slicing.h"
#include "crenel/ops/value_checks.h"
#include "crenel/tensor/prim/regions.h"
#include "crenel/tensor/prim/rows.h"
#include "crenel/tensor/prim/shape.h"

namespace crenel {
namespace {

/// int64 [count, 1]: how many of `ids` are each number below `count`.
Tensor tally(const Tensor& ids, int64_t count) {
  return prim::add_rows(ones({ids.size(0), 1}, DType::Int64), ids, count);
}

/// The bag of each id, as a tensor and not on the host, so that `vmap` can map over offsets.
struct Bags {
  /// Ids from the `count`-th offset on, if there is one, get the spare bag `count`.
  Bags(const Tensor& offsets, int64_t total, int64_t count) : count(count) {
    const Tensor starts = prim::reshape(tally(offsets, total + 1), {total + 1});
    const Tensor started = cumsum(prim::slice(starts, {0, 0, total}), 0);
    of_id = offsets.size(0) == 0 ? started : started - 1;
  }

  int64_t count;
  Tensor of_id;
};

Tensor checked_offsets(const Tensor& offsets, int64_t total) {
  CRENEL_CHECK(offsets.defined() && offsets.dim() == 1, ValueError,
               "a 1-D input needs 1-D offsets that say where its bags start.");
  check_integer("offsets", offsets.dtype());
  Tensor starts = to(offsets, DType::Int64);
  CRENEL_CHECK(all_within(slice(starts, 0, 0, 1), 0, 0), RuntimeError,
               "the first offset must be 0.");
  CRENEL_CHECK(
      all_within(starts, 0, static_cast<double>(total)) && all_within(diff(starts), 0, INFINITY),
      RuntimeError, "offsets may not decrease, or exceed the number of ids, ", total, ".");
  return starts;
}

Bags bags_of(const Tensor& ids, const Tensor& offsets, bool include_last_offset) {
  const int64_t total = ids.numel();
  if (ids.dim() == 1) {
    const Tensor starts = checked_offsets(offsets, total);
    CRENEL_CHECK(!include_last_offset || starts.size(0) > 0, RuntimeError,
                 "with include_last_offset, there must be at least one offset.");
    return {starts, total, starts.size(0) - (include_last_offset ? 1 : 0)};
  }
  CRENEL_CHECK(ids.dim() == 2, ValueError, "the input must have 1 or 2 dims, but has shape ",
               ids.shape(), ".");
  CRENEL_CHECK(!offsets.defined(), ValueError,
               "each row of a 2-D input is a bag, so offsets must be None.");
  return {ids.is_jagged() ? Tensor(pack(ids).segments().offsets())
                          : arange(0, ids.size(0)) * ids.size(1),
          total, ids.size(0)};
}

/// The elements of `tensor`, which is shaped like `ids`, end to end.
Tensor flat_like(const Tensor& ids, const Tensor& tensor) {
  if (ids.is_jagged()) return align_operand(tensor, pack(ids).ragged(), ids.dim());
  return prim::reshape(tensor, {ids.numel()});
}

void check_options(const Tensor& ids, const Tensor& weight, const EmbeddingBagOptions& options) {
  check_floating("the weight", weight.dtype());
  const std::string_view mode = options.mode;
  CRENEL_CHECK(mode == "sum" || mode == "mean" || mode == "max", ValueError,
               "mode must be 'sum', 'mean' or 'max', not '", mode, "'.");
  CRENEL_CHECK(mode != "max" || !options.lookup.scale_grad_by_freq, ValueError,
               "scale_grad_by_freq does not apply to mode 'max'.");
  const Tensor& factors = options.per_sample_weights;
  if (!factors.defined()) return;
  CRENEL_CHECK(mode == "sum", NotImplementedError, "per_sample_weights needs mode 'sum', not '",
               mode, "'.");
  CRENEL_CHECK(factors.shape() == ids.shape(), ValueError, "per_sample_weights has shape ",
               factors.shape(), ", but the input has ", ids.shape(), ".");
  CRENEL_CHECK(factors.dtype() == weight.dtype(), RuntimeError, "per_sample_weights is ",
               factors.dtype(), ", but the weight is ", weight.dtype(), ".");
}

/// [bags + 1, F], the spare bag last.
Tensor reduce_bags(const Tensor& rows, const Bags& bags, std::string_view mode) {
  const Shape shape{bags.count + 1, rows.size(1)};
  if (mode == "max") {
    return write_at(zeros(shape, rows.dtype()), lookup_along(shape, 0, bags.of_id), rows,
                    Combine::max, {}, /*include_table=*/false);
  }
  Tensor sums = prim::add_rows(rows, bags.of_id, shape[0]);
  return mode == "sum" ? sums : sums / clamp_min(tally(bags.of_id, shape[0]), 1);
}

}  // namespace

Tensor embedding_bag(const Tensor& ids, const Tensor& weight, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  const OpScope op("embedding_bag");
  check_options(ids, weight, options);
  Bags bags = bags_of(ids, offsets, options.include_last_offset);
  const Tensor flat = flat_like(ids, ids);
  Tensor rows = to(embedding(flat, weight, options.lookup), widened(weight.dtype()));
  if (const std::optional<int64_t> padding = options.lookup.padding_idx) {
    const int64_t id = *padding + (*padding < 0 ? weight.size(0) : 0);
    bags.of_id = where(eq(to(flat, DType::Int64), id), bags.count, bags.of_id);
  }
  if (options.per_sample_weights.defined()) {
    const Shape column{flat.size(0), 1};
    // A NaN in the padding row would otherwise reach its factor's gradient.
    if (options.lookup.padding_idx) {
      rows = where(prim::reshape(eq(bags.of_id, bags.count), column), 0, rows);
    }
    rows = rows * prim::reshape(flat_like(ids, options.per_sample_weights), column);
  }
  return to(prim::slice(reduce_bags(rows, bags, options.mode), {0, 0, bags.count}), weight.dtype());
}

}  // namespace crenel
