#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/special.h"
#include "define.h"
#include "module.h"

namespace crenel::python {
namespace {

using Binary = Tensor (*)(const Operand&, const Operand&, const Into&);

void def_forward(const char* stem, const char* symbol, Binary op) {
  def_method(
      concat("__", stem, "__").c_str(), concat("self ", symbol, " other").c_str(),
      [op](const Tensor& self, const Operand& other) { return op(self, other, {}); },
      nb::is_operator());
}

void def_reflected(const char* stem, const char* symbol, Binary op) {
  def_forward(stem, symbol, op);
  def_method(
      concat("__r", stem, "__").c_str(), concat("other ", symbol, " self").c_str(),
      [op](const Tensor& self, const Operand& other) { return op(other, self, {}); },
      nb::is_operator());
}

void def_arithmetic(const char* stem, const char* symbol, Binary op) {
  def_reflected(stem, symbol, op);
  def_method(
      concat("__i", stem, "__").c_str(), concat("self ", symbol, "= other").c_str(),
      [op](const Tensor& self, const Operand& other) { return op(self, other, in_place(self)); },
      nb::is_operator());
}

template <auto kOp>
Tensor unscaled(const Operand& a, const Operand& b, const Into& into) {
  return kOp(a, b, 1, into);
}

Tensor product(const Operand& a, const Operand& b, const Into& /*into*/) {
  CRENEL_CHECK(!a.is_number() && !b.is_number(), TypeError,
               "matmul: @ needs two tensors. Use * to multiply by a number.");
  return matmul(a.tensor(), b.tensor());
}

}  // namespace

void bind_operators() {
  def_arithmetic("add", "+", unscaled<add>);
  def_arithmetic("sub", "-", unscaled<sub>);
  def_arithmetic("mul", "*", mul);
  def_arithmetic("truediv", "/", true_divide);
  def_arithmetic("floordiv", "//", floor_divide);
  def_arithmetic("pow", "**", pow);
  def_arithmetic("mod", "%", remainder);
  def_arithmetic("and", "&", bitwise_and);
  def_arithmetic("or", "|", bitwise_or);
  def_arithmetic("xor", "^", bitwise_xor);
  def_arithmetic("lshift", "<<", bitwise_left_shift);
  def_arithmetic("rshift", ">>", bitwise_right_shift);
  def_reflected("matmul", "@", product);

  def_method(
      "__rdiv__", "other * self.reciprocal(), under Python 2's name.",
      +[](const Tensor& self, const Operand& other) { return reciprocal(self) * other; },
      nb::is_operator());

  def_forward("eq", "==", eq);
  def_forward("ne", "!=", ne);
  def_forward("lt", "<", lt);
  def_forward("le", "<=", le);
  def_forward("gt", ">", gt);
  def_forward("ge", ">=", ge);

  def_method(
      "__neg__", "-self", +[](const Tensor& self) { return neg(self); });
  def_method("__pos__", "+self", positive);
  def_method(
      "__abs__", "abs(self)", +[](const Tensor& self) { return abs(self); });
  def_method(
      "__invert__", "~self", +[](const Tensor& self) { return bitwise_not(self); });
}

}  // namespace crenel::python
