#include "crenel/core/error.h"

#include <array>
#include <charconv>

namespace crenel {

void describe_integer(std::string& text, int64_t number) { text += std::to_string(number); }

void describe(std::string& text, double number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void raise_error(ErrorKind kind, const std::string& message) {
  const char* op = OpScope::current();
  throw Error(kind, op == nullptr ? message : concat(op, ": ", message));
}

}  // namespace crenel
