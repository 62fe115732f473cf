"""Reductions, and softmax."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, always, floats, to_real
from tensor_checks import FLOATS, INEXACT, ORDERED

FORMS = "method out"
BAD_DIM = Raises(IndexError, "out of range", Call(floats(2, 3), 2))
REPEATED_DIM = Raises(RuntimeError, "dim 0", Call(floats(2, 3), (0, -2)))
EMPTY_DIM = Raises(IndexError, "empty", Call(floats(2, 0), 1))


def over_one_dim(make):
    yield Call(make())
    yield Call(make(), -1)
    yield Call(make(2, 3))
    yield Call(make(2, 3), keepdim=True)
    yield Call(make(2, 3, 4), 1)
    yield Call(make(2, 3, 4), -1, keepdim=True)
    yield Call(make(3, 1), dim=0)
    yield Call(make(0, 3), 1)


def over_dims(make):
    yield from over_one_dim(make)
    yield Call(make(2, 3, 4), (0, 2))
    yield Call(make(2, 3, 4), (-1, 1), keepdim=True)


def means(make):
    yield from over_dims(make)
    yield Call(make(2, 3), 0, dtype=crenel.complex128)


def sums(make):
    yield from means(make)
    yield Call(make(0, 3), 0)
    yield Call(make(0))


def variances(make):
    yield Call(make(2, 3))
    yield Call(make(), correction=0)
    yield Call(make(2, 3, 4), (0, 2), correction=2)
    yield Call(make(2, 3), -1, correction=0.5, keepdim=True)
    yield Call(make(2, 3), 0, unbiased=False)
    yield Call(make(0, 3), 1)


def reduction(reduce):
    def reference(x, dim=None, keepdim=False, dtype=None):
        return reduce(x, axis=dim if x.ndim else None, keepdims=keepdim)

    return reference


def var(x, dim=None, unbiased=True, correction=None, keepdim=False):
    return np.var(
        x, dim, ddof=int(unbiased) if correction is None else correction, keepdims=keepdim
    )


def log_softmax(x, dim, dtype=None):
    return x - np.log(np.exp(x).sum(dim if x.ndim else None, keepdims=True))


def softmax(x, dim, dtype=None):
    return np.exp(log_softmax(x, dim))


def softmaxes(make):
    yield Call(make(), 0)
    yield Call(make(5), -1)
    yield from (Call(make(2, 3, 4), dim) for dim in (0, 1, -1))
    yield Call(make(0, 3), 1)
    yield Call(make(3, 0), 1)
    if make.dtype in FLOATS:
        yield Call(make(2, 3), dim=1, dtype=crenel.float64)


def extreme(name, reduce):
    errors = [BAD_DIM, EMPTY_DIM, Raises(RuntimeError, "no elements", Call(floats(0)))]
    return Op(name, reduction(reduce), over_dims, ORDERED, forms=FORMS, errors=errors)


def position(name, reduce):
    return Op(
        name,
        reduction(reduce),
        over_one_dim,
        ORDERED,
        always(crenel.int64),
        FORMS,
        errors=[BAD_DIM, EMPTY_DIM],
    )


OPS = [
    Op(
        "sum",
        reduction(np.sum),
        sums,
        result=lambda dtype: dtype if dtype in INEXACT else crenel.int64,
        forms=FORMS,
        errors=[BAD_DIM, REPEATED_DIM],
    ),
    Op("mean", reduction(np.mean), means, INEXACT, forms=FORMS, errors=[BAD_DIM, REPEATED_DIM]),
    Op("var", var, variances, INEXACT, to_real, FORMS, errors=[BAD_DIM, REPEATED_DIM]),
    extreme("amax", np.max),
    extreme("amin", np.min),
    position("argmax", np.argmax),
    position("argmin", np.argmin),
    Op("softmax", softmax, softmaxes, FLOATS, forms=FORMS, errors=[BAD_DIM]),
    Op("log_softmax", log_softmax, softmaxes, FLOATS, forms=FORMS, errors=[BAD_DIM]),
    Op("nn.functional.softmax", softmax, softmaxes, FLOATS),
    Op("nn.functional.log_softmax", log_softmax, softmaxes, FLOATS),
]
