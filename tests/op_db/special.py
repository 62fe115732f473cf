"""Pointwise functions with a signature of their own."""

import math

import numpy as np

from op_db.elementary import between
from op_db.entry import Call, Op, Raises, floats, longs, to_float
from op_db.pointwise import FORMS, PAIRS, TO_BOOL, each_shape, unary
from tensor_checks import FLOATS, INEXACT, NUMBERS, ORDERED, REALS


def polygamma(n, x):
    """The defining series, with the first terms of Euler and Maclaurin's formula for its tail."""
    terms = 4000
    s, far = n + 1, x + float(terms)
    head = (np.add.outer(x * 1.0, np.arange(terms)) ** -s).sum(-1)
    integral = -np.log(far) if n == 0 else far**-n / n
    tail = integral + far**-s / 2 + s * far ** (-s - 1) / 12
    return (-1) ** s * math.factorial(n) * (head + tail)


def logit(p, eps=None):
    p = p * 1.0 if eps is None else np.clip(p, eps, 1 - eps)
    return np.log(p / (1 - p))


def logits(make):
    if make.dtype in INEXACT:
        return each_shape(make, between(0.05, 0.95)) + each_shape(make, eps=0.25)
    return [Call(make(6, low=0, high=1)), Call(make(6), 0.25)]


def replacements(make):
    yield from each_shape(make)
    if make.dtype in INEXACT:
        x = make(4) + make.exactly([math.inf, 0, math.nan, -math.inf])
        yield Call(x, 1.0, 2.0, neginf=-3.0)


def nan_to_num(x, nan=0.0, posinf=None, neginf=None):
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def near_pairs(make):
    for a, b in PAIRS:
        yield Call(make(*a), make(*b), rtol=0.25, atol=1.0)
    x = make(5)
    yield Call(x, x.clone(), equal_nan=True)


OPS = [
    Op(
        "polygamma",
        polygamma,
        lambda make: [Call(n, make.positive(2, 2)) for n in range(4)],
        ORDERED,
        to_float,
        "out",
        errors=[Raises(RuntimeError, "not -1", Call(-1, floats(2)))],
    ),
    Op(
        "Tensor.polygamma",
        lambda x, n: polygamma(n, x),
        lambda make: [Call(make.positive(3), 2)],
        ORDERED,
        to_float,
    ),
    Op(
        "Tensor.polygamma_",
        lambda x, n: polygamma(n, x),
        lambda make: [Call(make.positive(3), 1)],
        FLOATS,
        through=lambda write, x, n: write(x.clone(), n),
    ),
    Op("logit", logit, logits, ORDERED, to_float, FORMS),
    unary("round", np.round, REALS),
    Op(
        "round",
        np.round,
        lambda make: [Call(make(5), decimals=1), Call(make(5) * 8, decimals=-1)],
        FLOATS,
        forms=FORMS,
        errors=[Raises(RuntimeError, "from -38", Call(floats(2), decimals=2**62))],
        variant="decimals",
    ),
    Op("positive", np.positive, each_shape, NUMBERS, forms="method", operators="pos", view=True),
    Op("nan_to_num", nan_to_num, replacements, forms=FORMS),
    Op(
        "isclose",
        np.isclose,
        near_pairs,
        result=TO_BOOL,
        forms="method",
        errors=[
            Raises(RuntimeError, "negative", Call(floats(2), floats(2), atol=-1.0)),
            Raises(RuntimeError, "other is int64", Call(floats(2), longs(2))),
        ],
    ),
]
