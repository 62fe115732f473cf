#pragma once

#include "define.h"

// Binds an op that returns several tensors, as a named tuple of `crenel.return_types`.
namespace crenel::python {

/// A string literal as a template argument, since a stub's types are fixed at compile time.
template <size_t kSize>
struct TypeName {
  constexpr TypeName(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize]{};
};

/// Becomes the class `kType` of python/crenel/return_types.py.
template <TypeName kType>
struct Results {
  Tensors tensors;
};

namespace detail {

/// The class of this name, which is kept for the life of the process.
nb::handle return_type(const char* name);
nb::object named_tuple(nb::handle type, const Tensors& tensors);

/// Writes each result to its destination, and returns the destinations.
Tensors store_results(const Tensors& results, const Tensors& destinations);

template <class Result>
Tensors members(const Result& result) {
  if constexpr (std::is_same_v<Result, Tensors>) {
    return result;
  } else if constexpr (sizeof(Result) == 2 * sizeof(Tensor)) {
    const auto& [first, second] = result;
    return {first, second};
  } else if constexpr (sizeof(Result) == 3 * sizeof(Tensor)) {
    const auto& [first, second, third] = result;
    return {first, second, third};
  } else {
    const auto& [first, second, third, fourth] = result;
    return {first, second, third, fourth};
  }
}

template <unsigned kForms, TypeName kType, class Callable, class Result, class... Args,
          class... Extra>
void def_result_forms(nb::handle scope, const Op& op, Callable callable,
                      Result (* /*signature*/)(Args...), const Extra&... extra) {
  if constexpr ((kForms & kOut) != 0) {
    const auto function = [=](Args... args, const std::optional<Tensors>& destinations) {
      const Tensors results = members(callable(args...));
      return Results<kType>{destinations ? store_results(results, *destinations) : results};
    };
    if constexpr ((std::is_same_v<Extra, nb::kw_only> || ...)) {
      def_op<kFunction>(scope, op, function, extra..., "out"_a = nb::none());
    } else {
      def_op<kFunction>(scope, op, function, extra..., nb::kw_only(), "out"_a = nb::none());
    }
  }
  def_op<kForms & ~unsigned{kOut}>(
      scope, op, [=](Args... args) { return Results<kType>{members(callable(args...))}; },
      extra...);
}

}  // namespace detail

/// As `def_op`, with `kFunction` or `kOut`, and `kMethod`. `callable` returns `Tensors`, or a
/// struct or tuple of two to four tensors. `out=` takes a sequence with a tensor for each.
template <unsigned kForms, TypeName kType, class Callable, class... Extra>
void def_results(nb::handle scope, const Op& op, Callable callable, const Extra&... extra) {
  detail::def_result_forms<kForms, kType>(scope, op, callable,
                                          decltype(detail::signature(callable))(), extra...);
}

}  // namespace crenel::python

template <crenel::python::TypeName kType>
struct nanobind::detail::type_caster<crenel::python::Results<kType>> {
  static constexpr auto Name = const_name("crenel.return_types.") + const_name(kType.text);

  static handle from_cpp(const crenel::python::Results<kType>& source, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) {
    // Not a guarded static: the import may hand the GIL to a thread that then waits at the guard.
    static handle type;
    if (!type) type = crenel::python::detail::return_type(kType.text);
    return crenel::python::detail::named_tuple(type, source.tensors).release();
  }
};
