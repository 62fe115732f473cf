#include "define.h"

#include <forward_list>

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

}  // namespace crenel::python
