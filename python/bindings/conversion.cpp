#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

constexpr Op kTo{"to", "Convert; the tensor itself if nothing changes. `non_blocking` is a hint."};

Tensor to_dtype(const Tensor& input, DType dtype, bool /*non_blocking*/, bool copy,
                MemoryFormat format) {
  Tensor result = to(input, dtype, format);
  return copy && result.is(input) ? clone(input, format) : result;
}

Tensor to_device(const Tensor& input, Device /*device*/, std::optional<DType> dtype,
                 bool non_blocking, bool copy, MemoryFormat format) {
  return to_dtype(input, dtype.value_or(input.dtype()), non_blocking, copy, format);
}

Tensor to_other(const Tensor& input, const Tensor& other, bool non_blocking, bool copy,
                MemoryFormat format) {
  return to_dtype(input, other.dtype(), non_blocking, copy, format);
}

void bind_casts(nb::module_& module) {
  const auto def_to = [&](auto op, const auto&... target) {
    def_op<kMethod>(module, kTo, op, target..., "non_blocking"_a = false, "copy"_a = false,
                    nb::kw_only(), "memory_format"_a = MemoryFormat::Preserve);
  };
  def_to(to_dtype, "dtype"_a);
  def_to(to_device, "device"_a = nb::none(), "dtype"_a = nb::none());
  def_to(to_other, "other"_a);

  for (const auto& [method, dtype] :
       {std::pair("bool", DType::Bool), std::pair("byte", DType::UInt8),
        std::pair("char", DType::Int8), std::pair("short", DType::Int16),
        std::pair("int", DType::Int32), std::pair("long", DType::Int64),
        std::pair("half", DType::Float16), std::pair("bfloat16", DType::BFloat16),
        std::pair("float", DType::Float32), std::pair("double", DType::Float64),
        std::pair("cfloat", DType::Complex64), std::pair("cdouble", DType::Complex128)}) {
    def_op<kMethod>(module, {method, concat("Convert to ", dtype, ".").c_str()},
                    [target = dtype](const Tensor& input) { return to(input, target); });
  }
  def_op<kMethod>(
      module, {"type_as", "Convert to the dtype of `other`."},
      +[](const Tensor& input, const Tensor& other) { return to(input, other.dtype()); },
      "other"_a);
  def_op<kMethod>(
      module, {"cpu", "The tensor on the CPU, which is where it is."},
      +[](const Tensor& input) { return input; });
}

}  // namespace

void bind_conversion(nb::module_& module) {
  bind_casts(module);
  def_op<kFunction | kMethod>(module, {"clone", "A copy in new memory."}, clone, nb::kw_only(),
                              "memory_format"_a = MemoryFormat::Preserve);
  def_op<kMethod>(module, {"contiguous", "A copy in that format, or the tensor if it is in it."},
                  contiguous, "memory_format"_a = MemoryFormat::Contiguous);
  def_op<kMethod>(module, {"is_contiguous", "Whether the elements fill a block in that format."},
                  is_contiguous, "memory_format"_a = MemoryFormat::Contiguous);
  def_op<kFunction | kMethod>(module, {"detach", "The same memory, with no derivative."}, detach);

  def_op<kMethod>(
      module, {"copy_", "Overwrite with `other`, broadcast. `non_blocking` is a hint."},
      +[](const Tensor& x, const Operand& other, bool /*non_blocking*/) { return copy_(x, other); },
      "other"_a, "non_blocking"_a = false);
  def_op<kMethod>(module, {"fill_", "Set every element to a number or a 0-dim tensor."}, fill_,
                  "value"_a);
  def_op<kMethod>(module, {"zero_", "Set every element to zero."}, zero_);
}

}  // namespace crenel::python
