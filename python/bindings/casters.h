#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <array>

#include "crenel/core/error.h"
#include "crenel/ops/conversion.h"
#include "crenel/ops/operand.h"
#include "crenel/tensor/structure.h"

// How the library's types cross to and from Python. A parameter that is declared to take None gets
// its type's default value for it: an undefined tensor or operand, no dims, the CPU.
namespace crenel::python {

namespace nb = nanobind;
using namespace nb::literals;

/// What a Python `Tensor` holds. While it lives, it is the only Python object of its cell.
class TensorObject {
 public:
  TensorObject(Tensor tensor, nb::handle self) : tensor_(std::move(tensor)), self_(self.ptr()) {
    tensor_.binding() = self_;
  }
  TensorObject(const TensorObject&) = delete;
  TensorObject& operator=(const TensorObject&) = delete;
  ~TensorObject() {
    if (void*& slot = tensor_.binding(); slot == self_) slot = nullptr;
  }

  const Tensor& tensor() const { return tensor_; }

  static inline nb::handle type;

 private:
  Tensor tensor_;
  PyObject* self_;
};

/// Null unless `object` is a `Tensor` whose `__init__` has run.
const Tensor* tensor_in(nb::handle object) noexcept;

/// A new reference to the cell's Python object, which is made if need be. None if undefined.
nb::handle object_of(Tensor tensor) noexcept;

/// What a dtype, layout or memory format holds. Each value has one object, which never dies.
template <class Enum>
struct Constant {
  Enum value;
  const char* name;

  static inline std::array<nb::handle, kDTypeCount> objects;
};

struct DeviceObject {
  Device device;
};

/// The size of a jagged tensor's ragged dim.
struct RaggedSize {
  Ref<const Segments> segments;
};

/// A shape that may hold a ragged size, as `kRagged`.
struct Sizes {
  /// The shape, once its ragged size is known to be that of `input`.
  const Shape& like(const Tensor& input) const;

  /// The shape, once it is known to have no ragged size.
  const Shape& dense() const;

  /// The lengths of the ragged size at `dim`.
  const Ref<const Segments>& segments_at(int64_t dim) const;

  Shape shape;
  Ref<const Segments> segments;
  Ref<const Segments> second_segments = nullptr;  // Of a pair's last dim.
};

Sizes sizes_of(const Tensor& tensor);

/// The sizes in a call such as `view(2, 3)`.
Sizes sizes_in(const nb::args& arguments);

/// An int, or for `kRagged` the ragged size of `segments`.
nb::object size_to_python(int64_t size, const Ref<const Segments>& segments);

/// Tensors of which some may be undefined, or None.
struct OptionalTensors {
  Tensors tensors;
};

// Each returns false for an object of another type, and raises for a value that it cannot take.
bool load(nb::handle source, Scalar& number);
bool load(nb::handle source, Operand& operand);
bool load(nb::handle source, Shape& shape);
bool load(nb::handle source, Sizes& sizes);
bool load(nb::handle source, Tensors& tensors);
bool load(nb::handle source, OptionalTensors& tensors);
bool load(nb::handle source, Device& device);

nb::object to_python(const Scalar& number);
nb::object to_python(const Shape& shape);
nb::object to_python(const Sizes& sizes);
nb::object to_python(const Tensors& tensors);
nb::object to_python(const OptionalTensors& tensors);
nb::object to_python(Device device);

/// An object with `__index__` that is not a bool.
bool is_integer(nb::handle object);
int64_t to_integer(nb::handle integer);

/// A list or a tuple, which the `PySequence_Fast` macros can read.
inline bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

/// For messages.
inline const char* class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

/// Owns what the Python C API returned, or raises its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

template <class T>
concept Loadable = requires(nb::handle source, T& value) {
  load(source, value);
};

template <class T>
T default_value() {
  if constexpr (std::is_default_constructible_v<T>) {
    return T();
  } else {
    return T(0);
  }
}

/// Unlike nanobind's own casters it lets errors through, so that a bad value gets its own message.
template <class T, class Loaded = T>
struct LoadingCaster {
  using Value = T;
  template <class U>
  using Cast = nb::detail::movable_cast_t<U>;
  template <class U>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle source, uint32_t flags, nb::detail::cleanup_list* /*cleanup*/) {
    if (source.is_none()) return (flags & nb::detail::cast_flags::accepts_none) != 0;
    if constexpr (std::is_same_v<T, Loaded>) {
      return load(source, value);
    } else {
      return load(source, value.emplace(default_value<Loaded>()));
    }
  }

  static nb::handle from_cpp(const T& source, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) {
    return to_python(source).release();
  }

  explicit operator T&() { return value; }
  explicit operator T&&() { return std::move(value); }

  T value = default_value<T>();
};

template <class Enum>
struct ConstantCaster {
  static constexpr auto Name = nb::detail::const_name<Constant<Enum>>();
  using Value = Enum;
  template <class U>
  using Cast = Enum;
  template <class U>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle source, uint32_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    const auto& objects = Constant<Enum>::objects;
    const auto found = std::ranges::find(objects, source.ptr(), &nb::handle::ptr);
    value = static_cast<Enum>(found - objects.begin());
    return found != objects.end();
  }

  static nb::handle from_cpp(Enum source, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    return Constant<Enum>::objects[static_cast<int>(source)].inc_ref();
  }

  explicit operator Enum() const { return value; }

  Enum value;
};

}  // namespace crenel::python

namespace nanobind::detail {

template <>
struct type_caster<crenel::Tensor> {
  static constexpr auto Name = const_name<crenel::python::TensorObject>();
  using Value = crenel::Tensor;
  template <class U>
  using Cast = const Value&;
  template <class U>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    const bool absent = (flags & cast_flags::accepts_none) != 0 && source.is_none();
    value = absent ? &kUndefined : crenel::python::tensor_in(source);
    return value != nullptr;
  }

  static handle from_cpp(Value source, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return crenel::python::object_of(std::move(source));
  }

  explicit operator const Value&() const { return *value; }

  static inline const Value kUndefined;
  const Value* value;
};

template <>
struct type_caster<crenel::DType> : crenel::python::ConstantCaster<crenel::DType> {};
template <>
struct type_caster<crenel::Layout> : crenel::python::ConstantCaster<crenel::Layout> {};
template <>
struct type_caster<crenel::MemoryFormat> : crenel::python::ConstantCaster<crenel::MemoryFormat> {};

#define CRENEL_CASTER(Type, as_argument, as_result)                                \
  template <>                                                                      \
  struct type_caster<crenel::Type> : crenel::python::LoadingCaster<crenel::Type> { \
    static constexpr auto Name = io_name(as_argument, as_result);                  \
  }

CRENEL_CASTER(Scalar, "complex", "typing.Any");
CRENEL_CASTER(Operand, "Tensor | complex", "Tensor");
CRENEL_CASTER(Shape, "int | collections.abc.Sequence[int]", "tuple[int, ...]");
CRENEL_CASTER(python::Sizes, "int | collections.abc.Sequence[int]", "Size");
CRENEL_CASTER(Tensors, "collections.abc.Sequence[Tensor]", "tuple[Tensor, ...]");
CRENEL_CASTER(python::OptionalTensors, "collections.abc.Sequence[Tensor | None]",
              "tuple[Tensor | None, ...]");
CRENEL_CASTER(Device, "device | str", "device");

#undef CRENEL_CASTER

template <crenel::python::Loadable T>
struct type_caster<std::optional<T>> : crenel::python::LoadingCaster<std::optional<T>, T> {
  static constexpr auto Name = optional_name(make_caster<T>::Name);
};

}  // namespace nanobind::detail
