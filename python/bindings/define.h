#pragma once

#include <tuple>
#include <vector>

#include "casters.h"
#include "crenel/ops/write.h"

// Gives an op all its Python forms at once. Pass the C++ function itself, or `+[](...) {...}`:
// ops of one signature then share their code, which keeps the build quick.
namespace crenel::python {

enum Form : unsigned {
  kFunction = 1,     // crenel.op(input, ...)
  kOut = 2,          // crenel.op(input, ..., out=None)
  kMethod = 4,       // input.op(...)
  kInPlace = 8,      // input.op_(...), which writes the result
  kInPlaceView = 16  // input.op_(...), which changes only the shape
};

struct Op {
  /// The name and its aliases, separated by spaces.
  const char* names;
  const char* doc;

  /// The function's first parameter, which is the method's `self`.
  const char* first = "input";
};

/// Each of `names` followed by `suffix`, in memory that is never freed.
std::vector<const char*> split_names(std::string_view names, const char* suffix = "");

/// Lets `scope.name` take `axis` and `keepdims`, NumPy's words for `dim` and `keepdim`.
void accept_numpy_keywords(nb::handle scope, const char* name);

/// Binds `callable` as it is, as a method of `Tensor`.
template <class Callable, class... Extra>
[[gnu::noinline]] void def_method(const char* name, const char* doc, Callable callable,
                                  const Extra&... extra) {
  nb::cpp_function_def(std::move(callable), nb::scope(TensorObject::type), nb::name(name),
                       nb::is_method(), doc, extra...);
}

namespace detail {

template <class Extra>
bool names_a_dim(const Extra& extra) {
  if constexpr (requires { extra.name_; }) {
    return extra.name_ != nullptr && std::string_view(extra.name_) == "dim";
  } else {
    return false;
  }
}

/// A null pointer to a function with the parameters that Python gives: all but a last `Into`.
template <class Result, class... Args>
auto signature(Result (* /*op*/)(Args...)) {
  constexpr size_t kCount = sizeof...(Args) - (std::is_same_v<Args, const Into&> || ...);
  return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return static_cast<Result (*)(std::tuple_element_t<kIndex, std::tuple<Args...>>...)>(nullptr);
  }
  (std::make_index_sequence<kCount>());
}

template <class Result, class Lambda, class... Args>
auto signature(Result (Lambda::* /*op*/)(Args...) const) {
  return signature(static_cast<Result (*)(Args...)>(nullptr));
}

template <class Lambda>
requires std::is_class_v<Lambda>
auto signature(const Lambda& /*op*/) { return signature(&Lambda::operator()); }

template <class Callable, class... Args>
auto call(const Callable& callable, const Args&... args) {
  if constexpr (std::is_invocable_v<Callable, const Args&..., const Into&>) {
    return callable(args..., Into());
  } else {
    return callable(args...);
  }
}

template <class Callable, class... Args>
Tensor call_into(const Into& into, const Callable& callable, const Args&... args) {
  if constexpr (std::is_invocable_v<Callable, const Args&..., const Into&>) {
    return callable(args..., into);
  } else {
    return compute_into(into, [&] { return callable(args...); });
  }
}

template <unsigned kForms, class Callable, class Result, class First, class... Args, class... Extra>
[[gnu::noinline]] void def_forms(nb::handle scope, const Op& op, Callable callable,
                                 Result (* /*signature*/)(First, Args...), const Extra&... extra) {
  for (const char* name : split_names(op.names)) {
    const auto def_function = [&](auto function, const auto&... more) {
      nb::cpp_function_def(function, nb::scope(scope), nb::name(name), op.doc, nb::arg(op.first),
                           extra..., more...);
    };
    if constexpr ((kForms & kOut) != 0) {
      const auto function = [=](First first, Args... args, const Tensor& destination) {
        const OpScope named(name);
        if (!destination.defined()) return call(callable, first, args...);
        return call_into(out(destination), callable, first, args...);
      };
      if constexpr ((std::is_same_v<Extra, nb::kw_only> || ...)) {
        def_function(function, "out"_a = nb::none());
      } else {
        def_function(function, nb::kw_only(), "out"_a = nb::none());
      }
    } else if constexpr ((kForms & kFunction) != 0) {
      def_function([=](First first, Args... args) {
        const OpScope named(name);
        return call(callable, first, args...);
      });
    }
    if constexpr ((kForms & kMethod) != 0) {
      const auto method = [=](const Tensor& self, Args... args) {
        const OpScope named(name);
        return call(callable, self, args...);
      };
      def_method(name, op.doc, method, extra...);
    }
    if ((names_a_dim(extra) || ...)) {
      if ((kForms & (kFunction | kOut)) != 0) accept_numpy_keywords(scope, name);
      if ((kForms & kMethod) != 0) accept_numpy_keywords(TensorObject::type, name);
    }
  }
  if constexpr ((kForms & (kInPlace | kInPlaceView)) != 0) {
    for (const char* name : split_names(op.names, "_")) {
      const auto method = [=](const Tensor& self, Args... args) {
        const OpScope named(name);
        if constexpr ((kForms & kInPlace) != 0) {
          return call_into(in_place(self), callable, self, args...);
        } else {
          return become_view(self, [&](const Tensor& input) { return callable(input, args...); });
        }
      };
      def_method(name, concat("In place: ", op.doc).c_str(), method, extra...);
    }
  }
}

}  // namespace detail

/// Defines the given `Form`s, functions in `scope`, and names the form in its errors. `extra`
/// annotates the parameters after the first. An op that ends with an `Into` writes there itself.
/// `callable` must not call back into Python.
template <unsigned kForms, class Callable, class... Extra>
void def_op(nb::handle scope, const Op& op, Callable callable, const Extra&... extra) {
  detail::def_forms<kForms>(scope, op, callable, decltype(detail::signature(callable))(), extra...);
}

}  // namespace crenel::python
