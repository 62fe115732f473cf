#include "crenel/ops/einsum.h"

#include <algorithm>
#include <array>
#include <map>

#include "crenel/ops/checks.h"
#include "crenel/ops/contraction.h"
#include "crenel/ops/lift/components.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/views.h"

namespace crenel {
namespace {

// A letter's label is its code. The dims of "..." are labelled from the right, from this one up.
constexpr int64_t kLastUnnamed = 128;
constexpr int64_t kLabelCount = kLastUnnamed + kMaxRank;

/// The subscripts of an operand or of the result.
struct Subscripts {
  explicit Subscripts(std::string_view text) : text(text) {
    while (!text.empty()) {
      const char next = text[0];
      if (text.starts_with("...") && ellipsis < 0) {
        ellipsis = letters.size();
        text.remove_prefix(2);
      } else if ((next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z')) {
        letters.push_back(next);
      } else {
        CRENEL_CHECK(next == ' ', RuntimeError, "the subscripts '", this->text,
                     "' may hold only letters and one '...'.");
      }
      text.remove_prefix(1);
    }
  }

  /// With "..." standing for `unnamed` dims, if it is there.
  Dims labels(int64_t unnamed) const {
    Dims result = letters;
    for (int64_t i = 0; ellipsis >= 0 && i < unnamed; ++i)
      result.insert(ellipsis, kLastUnnamed + i);
    return result;
  }

  std::string_view text;
  Dims letters;
  int64_t ellipsis = -1;  // How many letters come before it.
};

std::string name_of(int64_t label) {
  return label < kLastUnnamed ? std::string(1, static_cast<char>(label)) : "...";
}

std::vector<Labelled> labelled(std::string_view inputs, const Tensors& operands) {
  const int64_t count = std::ranges::count(inputs, ',') + 1;
  CRENEL_CHECK(count == operands.size(), RuntimeError, "the equation has subscripts for ", count,
               " operands, but ", operands.size(), " were given.");
  std::vector<Labelled> factors;
  for (const Tensor& operand : operands) {
    const Subscripts subscripts(inputs.substr(0, inputs.find(',')));
    inputs.remove_prefix(std::min(subscripts.text.size() + 1, inputs.size()));
    factors.push_back({operand, subscripts.labels(operand.dim() - subscripts.letters.size())});
    CRENEL_CHECK(factors.back().labels.size() == operand.dim(), RuntimeError, "the subscripts '",
                 subscripts.text, "' do not fit an operand of shape ", operand.shape(), ".");
  }
  return factors;
}

/// How many dims have each label. Raises unless their sizes agree.
std::array<int64_t, kLabelCount> checked_uses(const std::vector<Labelled>& factors) {
  std::array<int64_t, kLabelCount> uses{};
  std::array<int64_t, kLabelCount> sizes{};
  for (const auto& [tensor, labels] : factors) {
    for (int64_t dim = 0; dim < labels.size(); ++dim) {
      const int64_t label = labels[dim];
      const int64_t size = tensor.size(dim);
      CRENEL_CHECK(size == tensor.size(std::ranges::find(labels, label) - labels.begin()),
                   RuntimeError, "the dims that repeat '", name_of(label),
                   "' must be of one size, but the operand has shape ", tensor.shape(), ".");
      if (uses[label]++ == 0 || sizes[label] == 1) sizes[label] = size;
      CRENEL_CHECK(size == sizes[label] || size == 1, RuntimeError, "'", name_of(label),
                   "' stands for the sizes ", sizes[label], " and ", size,
                   ", which do not broadcast.");
    }
  }
  return uses;
}

/// Jagged factors are contracted one component at a time.
Tensor contract_any(std::vector<Labelled> factors, const Dims& output) {
  const auto jagged = std::ranges::find_if(
      factors, [](const Labelled& factor) { return factor.tensor.is_jagged(); });
  if (jagged == factors.end()) return contract(std::move(factors), output);

  const int64_t batch = jagged->labels[0];
  const int64_t batch_position = std::ranges::find(output, batch) - output.begin();
  const bool keeps_batch = batch_position < output.size();
  const Dims batch_first =
      with_first(batch, keeps_batch ? without_dim(output, batch_position) : output);
  Shape sizes(batch_first.size(), 1);
  for (const auto& [tensor, labels] : factors) {
    CRENEL_CHECK(std::ranges::count(labels, batch) <= 1 &&
                     (!tensor.is_jagged() ||
                      (labels[0] == batch && tensor.size(0) == jagged->tensor.size(0))),
                 RuntimeError,
                 "the batch dims of jagged operands must be one dim of the product, but an operand "
                 "has shape ",
                 tensor.shape(), " and another ", jagged->tensor.shape(), ".");
    for (const int64_t dim : ragged_dims_of(tensor)) {
      const auto* kept = std::ranges::find(batch_first, labels[dim]);
      if (kept != batch_first.end()) sizes[kept - batch_first.begin()] = kRagged;
    }
  }
  const Tensor result =
      run_per_component(jagged->tensor, ragged_dims_of(sizes), [&](const Component& one) {
        std::vector<Labelled> parts = factors;
        std::map<int64_t, int64_t> lengths;
        for (auto& [tensor, labels] : parts) {
          const Dims ragged = ragged_dims_of(tensor);
          if (contains(labels, batch))
            tensor = one.of(tensor, std::ranges::find(labels, batch) - labels.begin());
          for (const int64_t dim : ragged) {
            const int64_t length = lengths.emplace(labels[dim], tensor.size(dim)).first->second;
            CRENEL_CHECK(length == tensor.size(dim), RuntimeError,
                         "ragged dims that meet must have equal lengths, not ", length, " and ",
                         tensor.size(dim), ".");
          }
        }
        return Tensors{contract(std::move(parts), batch_first)};
      })[0];
  return keeps_batch ? movedim(result, 0, batch_position) : sum(result, {0}, false, result.dtype());
}

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& operands) {
  const OpScope op("einsum");
  const size_t arrow = equation.find("->");
  std::vector<Labelled> factors = labelled(equation.substr(0, arrow), operands);
  const auto uses = checked_uses(factors);
  const int64_t unnamed =
      std::find(uses.begin() + kLastUnnamed, uses.end(), 0) - &uses[kLastUnnamed];

  const bool is_implicit = arrow == std::string_view::npos;
  Dims output = Subscripts(is_implicit ? "..." : equation.substr(arrow + 2)).labels(unnamed);
  for (int64_t label = 0; is_implicit && label < kLastUnnamed; ++label) {
    if (uses[label] == 1) output.push_back(label);
  }
  for (const int64_t label : output) {
    CRENEL_CHECK(uses[label] > 0 && std::ranges::count(output, label) == 1, RuntimeError,
                 "each subscript of the result must be there once, and in an operand, but '",
                 name_of(label), "' in '", equation, "' is not.");
  }
  return contract_any(std::move(factors), output);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_dims, const Dims& b_dims) {
  const OpScope op("tensordot");

  check_same_dtype("b", b, a);
  CRENEL_CHECK(a_dims.size() == b_dims.size(), RuntimeError, "the dims ", a_dims, " and ", b_dims,
               " must be equal in number.");
  CRENEL_CHECK(a_dims.empty() || (a.dim() > 0 && b.dim() > 0), IndexError,
               "a 0-dim tensor has no dim to contract.");
  const Dims left = wrap_dims(a_dims, a.dim());
  const Dims right = wrap_dims(b_dims, b.dim());
  Dims output;
  for (int64_t dim = 0; dim < a.dim(); ++dim) {
    if (!contains(left, dim)) output.push_back(dim);
  }
  Dims b_labels(b.dim());
  for (int64_t dim = 0; dim < b.dim(); ++dim) {
    if (!contains(right, dim)) output.push_back(b_labels[dim] = a.dim() + dim);
  }
  for (int64_t i = 0; i < left.size(); ++i) {
    const int64_t size = a.size(left[i]);
    CRENEL_CHECK(size == b.size(right[i]) || size == 1 || b.size(right[i]) == 1, RuntimeError,
                 "dim ", left[i], " of shape ", a.shape(), " and dim ", right[i], " of shape ",
                 b.shape(), " cannot be contracted: their sizes differ.");
    b_labels[right[i]] = left[i];
  }
  return contract_any({{a, all_dims(a.dim())}, {b, b_labels}}, output);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  const OpScope op("tensordot");
  CRENEL_CHECK(count >= 0 && count <= std::min(a.dim(), b.dim()), RuntimeError, "cannot contract ",
               count, " dims of the shapes ", a.shape(), " and ", b.shape(), ".");
  return tensordot(a, b, all_dims(a.dim()).slice(a.dim() - count), all_dims(count));
}

}  // namespace crenel
