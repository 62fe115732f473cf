#include "crenel/tensor/ragged_pair.h"

#include "crenel/core/error.h"

namespace crenel {

RaggedPair::RaggedPair(Ref<const Segments> outer, Ref<const Segments> inner, bool transposed)
    : outer_(std::move(outer)), inner_(std::move(inner)), transposed_(transposed) {
  CRENEL_CHECK(outer_->count() == inner_->count(), RuntimeError, "one jagged tensor has ",
               outer_->count(), " components and the other has ", inner_->count(), ".");
  checked_numel({outer_->total(), inner_->total()});
  std::vector<int64_t> sizes = outer_->lengths();
  for (int64_t i = 0; i < inner_->count(); ++i) sizes[i] *= inner_->length(i);
  blocks_ = Segments::from_lengths(sizes, outer_->offsets().device());
}

Ref<const RaggedPair> RaggedPair::transposed() const {
  auto result = make_ref<RaggedPair>(*this);
  result->transposed_ = !transposed_;
  return result;
}

Shape RaggedPair::shape(const Shape& values) const {
  return joined(with_first(outer_->count(), values.slice(0, values.size() - 1)),
                {kRagged, kRagged});
}

bool RaggedPair::same_placement(const Structure& other) const {
  if (other.ragged_dims() != 2) return false;
  const auto& pair = static_cast<const RaggedPair&>(other);
  return transposed_ == pair.transposed_ && outer_->same_lengths(*pair.outer_) &&
         inner_->same_lengths(*pair.inner_);
}

}  // namespace crenel
