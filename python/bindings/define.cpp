#include "define.h"

#include <forward_list>
#include <set>

namespace crenel::python {

std::vector<const char*> split_names(std::string_view names, const char* suffix) {
  static auto& kept = *new std::forward_list<std::string>;
  std::vector<const char*> result;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    result.push_back(kept.emplace_front(concat(name, suffix)).c_str());
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  return result;
}

void accept_numpy_keywords(nb::handle scope, const char* name) {
  static auto& done = *new std::set<std::pair<PyObject*, std::string>>;
  if (!done.emplace(scope.ptr(), name).second) return;
  // An overload for each keyword, which only a call that uses that keyword can match.
  for (const auto& [numpy_word, own_word] :
       {std::pair("axis", "dim"), std::pair("keepdims", "keepdim")}) {
    const auto renamed = [scope, name, own_word = own_word](nb::handle first, const nb::args& args,
                                                            nb::handle value,
                                                            const nb::kwargs& keywords) {
      CRENEL_CHECK(!keywords.contains(own_word), TypeError, name, ": ", own_word,
                   " is given twice, under two names.");
      keywords[own_word] = value;
      return scope.attr(name)(first, *args, **keywords);
    };
    const auto define = [&, numpy_word = numpy_word](const auto& kind) {
      nb::cpp_function_def(renamed, nb::scope(scope), nb::name(name), kind, "args"_a,
                           nb::arg(numpy_word).none(), "keywords"_a);
    };
    if (scope.is(TensorObject::type)) {
      define(nb::is_method());
    } else {
      define(nb::arg());
    }
  }
}

}  // namespace crenel::python
