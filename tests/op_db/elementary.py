"""More pointwise ops: elementary and special functions, rounding, and bits."""

import math
import statistics

import numpy as np

from op_db.entry import Call, to_float, to_real
from op_db.pointwise import PAIRS, TO_BOOL, binary, divisions, pairs, unary
from tensor_checks import ALL, BOOL, INTEGERS, ORDERED, REALS

EXACT = BOOL + INTEGERS


def between(low, high):
    return lambda make, *shape: make(*shape, low=low, high=high)


ANY, POSITIVE, WITHIN_ONE = between(-3, 3), between(0.5, 3), between(-0.9, 0.9)


def each(function):
    return np.vectorize(function, otypes=[float])


def digamma(x):
    """By recurrence up to where the asymptotic series is exact to rounding."""
    far = x + 100
    series = np.log(far) - 1 / (2 * far) - 1 / (12 * far**2) + 1 / (120 * far**4)
    return series - sum(1 / (x + k) for k in range(100))


def erfinv(x):
    return statistics.NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2)


def function(name, reference, draw=ANY, dtypes=ALL, aliases=""):
    return unary(name, lambda x: reference(x * 1.0), dtypes, draw, result=to_float, aliases=aliases)


def function_of_two(name, reference, dtypes=ORDERED, samples=pairs, aliases=""):
    def of_floats(x, y):
        return reference(x * 1.0, y * 1.0)

    return binary(name, of_floats, dtypes, samples, result=to_float, aliases=aliases)


def shifts(make):
    return [Call(make(*a), make(*b, low=0)) for a, b in PAIRS]


OPS = [
    unary("sign", lambda x: np.sign(x * 1), ORDERED),
    unary("angle", lambda x: np.angle(x * 1.0), result=lambda dtype: to_real(to_float(dtype))),
    unary("ceil", np.ceil, REALS),
    unary("floor", np.floor, REALS),
    unary("trunc", np.trunc, REALS, aliases="fix"),
    unary("isinf", np.isinf, result=TO_BOOL),
    unary("isfinite", np.isfinite, result=TO_BOOL),
    unary("signbit", np.signbit, ORDERED, result=TO_BOOL),
    unary("bitwise_not", np.invert, EXACT, operators="invert"),
    function("exp2", np.exp2),
    function("expm1", np.expm1),
    function("log2", np.log2, POSITIVE),
    function("log10", np.log10, POSITIVE),
    function("log1p", np.log1p, between(-0.5, 3)),
    function("tan", np.tan, between(-1.2, 1.2)),
    function("sinh", np.sinh),
    function("cosh", np.cosh),
    function("asin", np.arcsin, WITHIN_ONE, aliases="arcsin"),
    function("acos", np.arccos, WITHIN_ONE, aliases="arccos"),
    function("atan", np.arctan, aliases="arctan"),
    function("asinh", np.arcsinh, aliases="arcsinh"),
    function("acosh", np.arccosh, lambda make, *shape: make(*shape, low=1), aliases="arccosh"),
    function("atanh", np.arctanh, WITHIN_ONE, aliases="arctanh"),
    function("erfc", each(math.erfc), dtypes=ORDERED),
    function("erfinv", each(lambda x: math.inf if x == 1 else erfinv(x)), WITHIN_ONE, ORDERED),
    function("lgamma", each(math.lgamma), POSITIVE, ORDERED),
    function("digamma", digamma, POSITIVE, ORDERED),
    binary("fmod", np.fmod, REALS, divisions),
    binary("remainder", np.remainder, REALS, divisions, operators="mod imod"),
    function_of_two("copysign", np.copysign),
    function_of_two("hypot", np.hypot),
    function_of_two("atan2", np.arctan2, aliases="arctan2"),
    function_of_two("logaddexp", lambda x, y: np.log(np.exp(x) + np.exp(y)), ALL),
    function_of_two("xlogy", lambda x, y: x * np.log(y), samples=lambda m: pairs(m, POSITIVE)),
    binary("logical_xor", np.logical_xor, result=TO_BOOL),
    binary("bitwise_and", np.bitwise_and, EXACT, operators="and_ iand"),
    binary("bitwise_or", np.bitwise_or, EXACT, operators="or_ ior"),
    binary("bitwise_xor", np.bitwise_xor, EXACT, operators="xor ixor"),
    binary("bitwise_left_shift", np.left_shift, INTEGERS, shifts, operators="lshift ilshift"),
    binary("bitwise_right_shift", np.right_shift, INTEGERS, shifts, operators="rshift irshift"),
]
