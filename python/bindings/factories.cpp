#include "crenel/ops/factories.h"

#include "crenel/ops/random.h"
#include "crenel/ops/reduce.h"
#include "crenel/ops/views.h"
#include "crenel/tensor/value.h"
#include "data.h"
#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

using OptionalDType = std::optional<DType>;

void check_layout(std::optional<Layout> layout, Layout possible) {
  CRENEL_CHECK(layout.value_or(possible) == possible, NotImplementedError,
               "cannot make that layout. Jagged tensors come from crenel.nested, or from a ",
               "factory such as zeros_like() on a jagged tensor.");
}

/// Defines a function whose parameters are `Args` and the keywords that all factories have.
/// `make` takes `Args` and a dtype.
template <class... Args, class Make, class... Extra>
void def_factory(nb::module_& module, const char* name, const char* doc, Make make,
                 const Extra&... extra) {
  const auto function = [=](Args... args, const Tensor& destination, OptionalDType dtype,
                            std::optional<Layout> layout, Device /*device*/, bool requires_grad,
                            bool pin_memory) -> Tensor {
    const OpScope named(name);
    check_layout(layout, Layout::Strided);
    check_not_pinned(pin_memory);
    Tensor result;
    if (destination.defined()) {
      const DType own = destination.dtype();
      CRENEL_CHECK(dtype.value_or(own) == own, RuntimeError, "dtype is ", *dtype, ", but out is ",
                   own, ".");
      result = compute_into(out(destination), [&] { return make(args..., own); });
    } else {
      result = make(args..., dtype);
    }
    return requires_grad ? result.set_requires_grad() : result;
  };
  module.def(name, function, doc, extra..., nb::kw_only(), "out"_a = nb::none(),
             "dtype"_a = nb::none(), "layout"_a = nb::none(), "device"_a = nb::none(),
             "requires_grad"_a = false, "pin_memory"_a = false);
}

/// The same for `*_like`. `make` takes the input, `Args`, a dtype and a memory format.
template <class... Args, class Make, class... Extra>
void def_like(nb::module_& module, const char* name, const char* doc, Make make,
              const Extra&... extra) {
  const auto function = [=](const Tensor& input, Args... args, OptionalDType dtype,
                            std::optional<Layout> layout, Device /*device*/, bool requires_grad,
                            MemoryFormat format) -> Tensor {
    const OpScope named(name);
    check_layout(layout, input.layout());
    const Tensor result = make(input, args..., dtype, format);
    return requires_grad ? result.set_requires_grad() : result;
  };
  module.def(name, function, doc, "input"_a, extra..., nb::kw_only(), "dtype"_a = nb::none(),
             "layout"_a = nb::none(), "device"_a = nb::none(), "requires_grad"_a = false,
             "memory_format"_a = MemoryFormat::Preserve);
}

/// Under `vmap`, gives each of `model`'s samples a copy of `shared` that it can write to.
Tensor per_sample_of(const Tensor& model, const Tensor& shared) {
  if (!is_batched(*model.value())) return shared;
  const Tensor batched = expand(sum(detach(model)), shared.shape());
  return copy_(empty_like(batched, shared.dtype(), MemoryFormat::Contiguous), shared);
}

/// Defines `Tensor.new_*`, whose dtype defaults to the tensor's.
template <class... Args, class Make, class... Extra>
void def_new(const char* name, const char* doc, Make make, const Extra&... extra) {
  const auto method = [=](const Tensor& self, Args... args, OptionalDType dtype, Device /*device*/,
                          bool requires_grad) -> Tensor {
    const OpScope named(name);
    const Tensor result = per_sample_of(self, make(args..., dtype.value_or(self.dtype())));
    return requires_grad ? result.set_requires_grad() : result;
  };
  def_method(name, doc, method, extra..., nb::kw_only(), "dtype"_a = nb::none(),
             "device"_a = nb::none(), "requires_grad"_a = false);
}

/// A factory that needs nothing but a shape and a dtype.
struct Filler {
  const char* name;
  const char* doc;
  Tensor (*make)(const Shape&, DType);
  Tensor (*make_like)(const Tensor&, OptionalDType, MemoryFormat);
  const char* method = nullptr;
};

void bind_filler(nb::module_& module, const Filler& filler) {
  const auto make = [make = filler.make](const Shape& shape, OptionalDType dtype) {
    return make(shape, dtype.value_or(default_dtype()));
  };
  const auto make_spread = [=](const nb::args& sizes, OptionalDType dtype) {
    return make(sizes_in(sizes).dense(), dtype);
  };
  def_factory<const Shape&>(module, filler.name, filler.doc, make, "size"_a);
  def_factory<const nb::args&>(module, filler.name, filler.doc, make_spread, "size"_a);
  def_like(module, split_names(filler.name, "_like").front(), filler.doc, filler.make_like);
  if (filler.method == nullptr) return;
  def_new<const Shape&>(filler.method, filler.doc, make, "size"_a);
  def_new<const nb::args&>(filler.method, filler.doc, make_spread, "size"_a);
}

}  // namespace

void bind_factories(nb::module_& module) {
  for (const Filler& filler : {
           Filler{"empty", "A tensor whose elements are not set.", empty, empty_like, "new_empty"},
           Filler{"zeros", "A tensor of zeros.", zeros, zeros_like, "new_zeros"},
           Filler{"ones", "A tensor of ones.", ones, ones_like, "new_ones"},
           Filler{"rand", "A tensor drawn uniformly from [0, 1).", rand, rand_like},
           Filler{"randn", "A tensor drawn from the standard normal.", randn, randn_like},
       }) {
    bind_filler(module, filler);
  }

  const char* doc = "A tensor with `fill_value` everywhere.";
  def_factory<const Shape&, const Scalar&>(module, "full", doc, full, "size"_a, "fill_value"_a);
  def_new<const Shape&, const Scalar&>("new_full", doc, full, "size"_a, "fill_value"_a);
  def_like<const Scalar&>(module, "full_like", doc, full_like, "fill_value"_a);

  doc = "The numbers from `start` (or 0) up to but not including `end`.";
  def_factory<const Scalar&, const Scalar&, const Scalar&>(module, "arange", doc, arange, "start"_a,
                                                           "end"_a, "step"_a = 1);
  def_factory<const Scalar&>(
      module, "arange", doc,
      [](const Scalar& end, OptionalDType dtype) { return arange(0, end, 1, dtype); }, "end"_a);

  def_op<kMethod>(module, {"uniform_", "Overwrite with draws from [from_, to)."}, uniform_,
                  "from_"_a = 0.0, "to"_a = 1.0);
  def_op<kMethod>(module, {"normal_", "Overwrite with draws from a normal distribution."}, normal_,
                  "mean"_a = 0.0, "std"_a = 1.0);
}

}  // namespace crenel::python
