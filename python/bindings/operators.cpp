#include "crenel/ops/matmul.h"
#include "crenel/ops/pointwise.h"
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

void check_bool(const Operands& operands) {
  const DType dtype = result_type(operands);
  CRENEL_CHECK(dtype == DType::Bool, NotImplementedError, "&, | and ~ are implemented for bool, ",
               "not ", dtype, ". Use logical_and(), logical_or() or logical_not().");
}

template <Binary kOp>
Tensor on_bools(const Operand& a, const Operand& b, const Into& into) {
  check_bool({a, b});
  return kOp(a, b, into);
}

}  // namespace

void bind_operators() {
  def_arithmetic("add", "+", unscaled<add>);
  def_arithmetic("sub", "-", unscaled<sub>);
  def_arithmetic("mul", "*", mul);
  def_arithmetic("truediv", "/", true_divide);
  def_arithmetic("floordiv", "//", floor_divide);
  def_arithmetic("pow", "**", pow);
  def_arithmetic("and", "&", on_bools<logical_and>);
  def_arithmetic("or", "|", on_bools<logical_or>);
  def_reflected("matmul", "@", product);

  def_forward("eq", "==", eq);
  def_forward("ne", "!=", ne);
  def_forward("lt", "<", lt);
  def_forward("le", "<=", le);
  def_forward("gt", ">", gt);
  def_forward("ge", ">=", ge);

  def_method(
      "__neg__", "-self", +[](const Tensor& self) { return neg(self); });
  def_method(
      "__pos__", "+self", +[](const Tensor& self) { return self; });
  def_method(
      "__abs__", "abs(self)", +[](const Tensor& self) { return abs(self); });
  def_method(
      "__invert__", "~self", +[](const Tensor& self) {
        check_bool({self});
        return logical_not(self);
      });
}

}  // namespace crenel::python
