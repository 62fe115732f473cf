"""Ops that work on each element, with operands that broadcast."""

import math

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, always, floats, longs, to_float, to_real
from tensor_checks import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INEXACT,
    NUMBERS,
    ORDERED,
    REALS,
    Maker,
)

FORMS = "method in_place out"
SHAPES = [(), (5,), (2, 3), (0, 3)]
PAIRS = [((), ()), ((2, 3), (2, 3)), ((2, 3), (3,)), ((2, 1), (1, 3)), ((), (3,)), ((0, 3), (1,))]
TO_BOOL = always(crenel.bool)
MISMATCH = Raises(RuntimeError, "broadcast", Call(longs(2), longs(3)))

erf = np.vectorize(math.erf, otypes=[float])


def sgn(x):
    """PyTorch's sign of NaN is 0."""
    return x / abs(x) if x.dtype.kind == "c" else (x > 0) * 1 - (x < 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-1.0 * x))


def number(make):
    """A Python number that does not promote the maker's tensors."""
    return True if make.dtype in BOOL else 1.5 if make.dtype in INEXACT else 2


def each_shape(make, draw=Maker.__call__, **options):
    return [Call(draw(make, *shape), **options) for shape in SHAPES]


def unary(name, reference, dtypes=ALL, draw=Maker.__call__, **fields):
    return Op(name, reference, lambda make: each_shape(make, draw), dtypes, forms=FORMS, **fields)


def unary_float(name, reference, dtypes=ALL, draw=Maker.__call__):
    return unary(name, lambda x: reference(x * 1.0), dtypes, draw, result=to_float)


def pairs(make, draw=Maker.__call__, **options):
    yield from (Call(make(*a), draw(make, *b), **options) for a, b in PAIRS)
    yield Call(make(4), number(make), **options)


def divisions(make, **options):
    yield from pairs(make, Maker.positive, **options)
    if make.dtype not in (crenel.bool, crenel.uint8):
        yield Call(make(6), -make.positive(6), **options)


def binary(name, reference, dtypes=ALL, samples=pairs, errors=(), **fields):
    return Op(name, reference, samples, dtypes, forms=FORMS, errors=[MISMATCH, *errors], **fields)


def comparison(name, reference, dtypes, aliases=""):
    return binary(name, reference, dtypes, result=TO_BOOL, aliases=aliases, operators=name)


def scaled_pairs(make):
    yield from pairs(make)
    yield from pairs(make, alpha=2 - 1j if make.dtype in COMPLEX else number(make))


def powers(make):
    yield from (Call(make.positive(*a), make(*b, low=0)) for a, b in PAIRS)
    yield Call(number(make), make(3, low=0))
    if make.dtype not in BOOL:
        yield from (Call(make(4), exponent) for exponent in (0, 1, 2, 3))
    if make.dtype in INEXACT:
        yield from (Call(make.positive(4), exponent) for exponent in (0.5, -1, -1.5))


def triples(make, draw=Maker.__call__, **options):
    for a, b in PAIRS:
        yield Call(make(*a), make(*b), draw(make, *a), **options)
    yield Call(make(3), make(1), draw(make, 2, 1), **options)


def clamps(make):
    yield from triples(make)
    yield Call(make(6), min=number(make))
    yield Call(make(6), max=number(make))
    yield Call(make(6), False, number(make))
    yield Call(make(2, 3), None, make(3))


def clamp(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def selections(make):
    for a, b in PAIRS:
        yield Call(make.mask(*b), make(*a), make(*b))
    yield Call(make.mask(2, 4), make(4), number(make))
    yield Call(make.mask(4), number(make), make(4))


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def rounded_division(mode, rounding):
    return binary(
        "div",
        lambda x, y, rounding_mode: rounding(x / y),
        REALS,
        lambda make: divisions(make, rounding_mode=mode),
        [Raises(RuntimeError, "ZeroDivisionError", Call(longs(2), 0, rounding_mode=mode))],
        variant=mode,
    )


OPS = [
    unary("neg", np.negative, NUMBERS, aliases="negative", operators="neg"),
    unary("abs", np.abs, NUMBERS, result=to_real, aliases="absolute", operators="abs"),
    unary("sgn", sgn),
    unary("conj_physical", np.conj),
    unary("square", np.square, result=lambda dtype: crenel.int64 if dtype in BOOL else dtype),
    unary("relu", lambda x: np.maximum(x, 0), REALS),
    unary("isnan", np.isnan, result=TO_BOOL),
    unary("logical_not", np.logical_not, result=TO_BOOL),
    unary_float("reciprocal", np.reciprocal, draw=Maker.positive),
    unary_float("sqrt", np.sqrt, draw=Maker.positive),
    unary_float("rsqrt", lambda x: 1 / np.sqrt(x), draw=Maker.positive),
    unary_float("log", np.log, draw=Maker.positive),
    unary_float("exp", np.exp),
    unary_float("sin", np.sin),
    unary_float("cos", np.cos),
    unary_float("tanh", np.tanh),
    unary_float("sigmoid", sigmoid),
    unary_float("erf", erf, ORDERED),
    Op("nn.functional.tanh", lambda x: np.tanh(x * 1.0), each_shape, ALL, to_float, "out"),
    Op("nn.functional.sigmoid", sigmoid, each_shape, ALL, to_float, "out"),
    Op("nn.functional.relu", lambda x: np.maximum(x, 0), each_shape, REALS),
    Op(
        "nn.functional.gelu",
        gelu,
        lambda make: each_shape(make) + each_shape(make, approximate="tanh"),
        FLOATS,
        errors=[Raises(RuntimeError, "'fast'", Call(floats(2), approximate="fast"))],
    ),
    binary(
        "add",
        lambda x, y, alpha=1: x + alpha * y,
        samples=scaled_pairs,
        errors=[Raises(RuntimeError, "alpha", Call(longs(2), longs(2), alpha=0.5))],
        operators="add iadd",
    ),
    binary(
        "sub",
        lambda x, y, alpha=1: x - alpha * y,
        NUMBERS,
        scaled_pairs,
        aliases="subtract",
        operators="sub isub",
    ),
    binary("mul", np.multiply, aliases="multiply", operators="mul imul"),
    binary(
        "div",
        np.divide,
        samples=divisions,
        errors=[Raises(RuntimeError, "'up'", Call(floats(2), 2, rounding_mode="up"))],
        result=to_float,
        aliases="divide true_divide",
        operators="truediv itruediv",
    ),
    rounded_division("floor", np.floor),
    rounded_division("trunc", np.trunc),
    binary("floor_divide", np.floor_divide, REALS, divisions, operators="floordiv ifloordiv"),
    binary(
        "pow",
        np.power,
        samples=powers,
        errors=[Raises(RuntimeError, "negative integer power", Call(longs(2), -1))],
        operators="pow ipow",
    ),
    binary("maximum", np.maximum, ORDERED),
    binary("minimum", np.minimum, ORDERED),
    binary("clamp_min", np.maximum, ORDERED),
    binary("clamp_max", np.minimum, ORDERED),
    binary("logical_and", np.logical_and, result=TO_BOOL),
    binary("logical_or", np.logical_or, result=TO_BOOL),
    comparison("eq", np.equal, ALL),
    comparison("ne", np.not_equal, ALL, "not_equal"),
    comparison("lt", np.less, ORDERED, "less"),
    comparison("le", np.less_equal, ORDERED, "less_equal"),
    comparison("gt", np.greater, ORDERED, "greater"),
    comparison("ge", np.greater_equal, ORDERED, "greater_equal"),
    Op(
        "clamp",
        clamp,
        clamps,
        ORDERED,
        forms=FORMS,
        aliases="clip",
        errors=[
            Raises(RuntimeError, "a min, a max", Call(floats(2))),
            Raises(RuntimeError, "does not fit", Call(longs(2).char(), 300)),
        ],
    ),
    Op(
        "addcmul",
        lambda x, y, z, value=1: x + value * y * z,
        lambda make: [*triples(make), *triples(make, value=number(make))],
        NUMBERS,
        forms=FORMS,
        errors=[Raises(RuntimeError, "broadcast", Call(floats(2), floats(2), floats(3)))],
    ),
    Op(
        "addcdiv",
        lambda x, y, z, value=1: x + value * y / z,
        lambda make: [*triples(make, Maker.positive), *triples(make, Maker.positive, value=-0.5)],
        INEXACT,
        forms=FORMS,
    ),
    Op(
        "lerp",
        lambda x, end, weight: x + weight * (end - x),
        lambda make: [*triples(make), Call(make(3), make(3), 0.25), Call(make(3), make(), 0.75)],
        INEXACT,
        forms=FORMS,
        errors=[Raises(RuntimeError, "end is int64", Call(floats(2), longs(2), 0.5))],
    ),
    Op(
        "where",
        np.where,
        selections,
        forms="out",
        errors=[Raises(RuntimeError, "must be bool", Call(floats(2), floats(2), floats(2)))],
    ),
    Op(
        "Tensor.where",
        lambda x, condition, y: np.where(condition, x, y),
        lambda make: [Call(make(2, 3), make.mask(3), make(2, 1))],
    ),
]
