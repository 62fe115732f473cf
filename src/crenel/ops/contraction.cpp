#include "crenel/ops/contraction.h"

#include <algorithm>
#include <limits>
#include <map>

#include "crenel/ops/conversion.h"
#include "crenel/ops/diagonal.h"
#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/views.h"

namespace crenel {
namespace {

int64_t position_of(int64_t label, const Dims& labels) {
  return std::ranges::find(labels, label) - labels.begin();
}

Dims only_in(Dims labels, const Dims& others, bool wanted = true) {
  const auto dropped = [&](int64_t label) { return contains(others, label) != wanted; };
  labels.resize(std::remove_if(labels.begin(), labels.end(), dropped) - labels.begin());
  return labels;
}

Dims not_in(const Dims& labels, const Dims& others) { return only_in(labels, others, false); }

Dims positions_of(Dims labels, const Labelled& factor) {
  for (int64_t& label : labels) label = position_of(label, factor.labels);
  return labels;
}

Shape sizes_of(const Dims& labels, const Labelled& factor) {
  Shape sizes = positions_of(labels, factor);
  for (int64_t& size : sizes) size = factor.tensor.size(size);
  return sizes;
}

Tensor arranged(const Labelled& factor, const Dims& labels) {
  return permute(factor.tensor, positions_of(labels, factor));
}

Labelled without_repeats(Labelled factor) {
  for (int64_t dim = factor.labels.size() - 1; dim > 0; --dim) {
    const int64_t first = position_of(factor.labels[dim], factor.labels);
    if (first == dim) continue;
    factor = {movedim(diagonal(factor.tensor, 0, first, dim), -1, first),
              without_dim(factor.labels, dim)};
  }
  return factor;
}

Labelled summed_except(const Labelled& factor, const Dims& kept, std::optional<DType> dtype) {
  const Dims dims = positions_of(not_in(factor.labels, kept), factor);
  if (dims.empty()) return factor;
  return {sum(factor.tensor, dims, false, dtype), only_in(factor.labels, kept)};
}

/// Each label of both is `kept`, or is in the other as well.
Labelled multiplied(const Labelled& a, const Labelled& b, const Dims& kept) {
  const Dims shared = only_in(a.labels, b.labels);
  const Dims batch = only_in(shared, kept);
  const Dims inner = not_in(shared, kept);
  const Dims rows = not_in(a.labels, shared);
  const Dims columns = not_in(b.labels, shared);
  const Shape lead = sizes_of(batch, a);
  const auto as_matrices = [&](const Labelled& factor, const Dims& first, const Dims& second) {
    return reshape(arranged(factor, joined(joined(batch, first), second)),
                   joined(lead, {numel(sizes_of(first, factor)), numel(sizes_of(second, factor))}));
  };
  const Tensor left = as_matrices(a, rows, inner);
  const Tensor right = as_matrices(b, inner, columns);

  // A GEMM gains nothing where no element is used twice, or no two products are added.
  Tensor product;
  if (left.size(-1) == 1) {
    product = left * right;
  } else if (left.size(-2) == 1 && right.size(-1) == 1) {
    product = sum(left * transpose(right, -2, -1), {-1}, true, left.dtype());
  } else {
    product = matmul(left, right);
  }
  return {reshape(product, joined(joined(lead, sizes_of(rows, a)), sizes_of(columns, b))),
          joined(joined(batch, rows), columns)};
}

/// The factors that are still to be multiplied, with one size for each label.
class Network {
 public:
  Network(std::vector<Labelled> factors, const Dims& output) : factors_(std::move(factors)) {
    for (const Labelled& factor : factors_) {
      for (int64_t dim = 0; dim < factor.labels.size(); ++dim) {
        if (factor.tensor.size(dim) != 1)
          labels_[factor.labels[dim]].size = factor.tensor.size(dim);
      }
    }
    count_uses(output, 1);
    for (Labelled& factor : factors_) {
      drop_broadcast_dims(factor);
      count_uses(factor.labels, 1);
    }
    for (Labelled& factor : factors_) {
      factor = summed_except(factor, needed_beyond(factor.labels, {}), factor.tensor.dtype());
    }
  }

  Labelled product() {
    while (factors_.size() > 1) {
      const auto [i, j] = best_pair();
      const Dims kept = needed_beyond(factors_[i].labels, factors_[j].labels);
      count_uses(joined(factors_[i].labels, factors_[j].labels), -1);
      count_uses(kept, 1);
      factors_[i] = multiplied(factors_[i], factors_[j], kept);
      factors_.erase(factors_.begin() + j);
    }
    return factors_[0];
  }

 private:
  struct Label {
    int64_t size = 1;
    int64_t uses = 0;  // By the factors and the output.
  };

  void count_uses(const Dims& labels, int64_t change) {
    for (const int64_t label : labels) labels_[label].uses += change;
  }

  void drop_broadcast_dims(Labelled& factor) {
    for (int64_t dim = factor.labels.size() - 1; dim >= 0; --dim) {
      if (factor.tensor.size(dim) == labels_[factor.labels[dim]].size) continue;
      factor = {squeeze(factor.tensor, Dims{dim}), without_dim(factor.labels, dim)};
    }
  }

  /// Those labels of two factors that something else uses too.
  Dims needed_beyond(const Dims& a, const Dims& b) const {
    Dims needed;
    for (const int64_t label : joined(a, not_in(b, a))) {
      const int64_t here = int64_t{contains(a, label)} + int64_t{contains(b, label)};
      if (labels_.at(label).uses > here) needed.push_back(label);
    }
    return needed;
  }

  double volume(const Dims& labels) const {
    double count = 1;
    for (const int64_t label : labels) count *= static_cast<double>(labels_.at(label).size);
    return count;
  }

  /// A pair that shares no label is an outer product, and comes last.
  std::pair<int64_t, int64_t> best_pair() const {
    std::pair<int64_t, int64_t> best{0, 1};
    std::pair least{true, std::numeric_limits<double>::infinity()};
    for (int64_t j = 1; j < std::ssize(factors_); ++j) {
      for (int64_t i = 0; i < j; ++i) {
        const Dims& a = factors_[i].labels;
        const Dims& b = factors_[j].labels;
        const std::pair cost{only_in(a, b).empty(),
                             volume(needed_beyond(a, b)) - volume(a) - volume(b)};
        if (cost >= least) continue;
        least = cost;
        best = {i, j};
      }
    }
    return best;
  }

  std::vector<Labelled> factors_;
  std::map<int64_t, Label> labels_;
};

}  // namespace

Tensor contract(std::vector<Labelled> factors, const Dims& output) {
  DType dtype = factors[0].tensor.dtype();
  for (Labelled& factor : factors) {
    factor = without_repeats(factor);
    dtype = promote_types(dtype, factor.tensor.dtype());
  }
  if (factors.size() == 1) return arranged(summed_except(factors[0], output, {}), output);
  const DType wide = dtype == DType::Bool ? DType::Int64 : widened(dtype);
  for (Labelled& factor : factors) factor.tensor = to(factor.tensor, wide);
  return to(arranged(Network(std::move(factors), output).product(), output), dtype);
}

}  // namespace crenel
