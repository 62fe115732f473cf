"""Reductions that are composed of the basic ones, and scans."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, always, floats, to_float, to_real
from op_db.reduce import (
    BAD_DIM,
    FORMS,
    REPEATED_DIM,
    over_dims,
    over_one_dim,
    reduction,
    sums,
    var,
    variances,
)
from tensor_checks import COMPLEX, INEXACT


def accumulated(dtype):
    return dtype if dtype in INEXACT else crenel.int64


def with_zeros(make):
    """Its rows have no zero, one and two."""
    return make(3, 4) * make.exactly([[1, 1, 1, 1], [1, 0, 1, 1], [0, 1, 1, 0]])


def truths(make):
    yield from over_dims(make)
    yield from (Call(with_zeros(make), dim) for dim in (0, 1, ()))
    yield Call(make(0, 3), 0)


def truth(name, reduce):
    def result(dtype):
        return dtype if dtype == crenel.uint8 else crenel.bool

    return Op(name, reduction(reduce), truths, result=result, forms=FORMS, errors=[BAD_DIM])


def counts(make):
    yield from (Call(with_zeros(make), *dims) for dims in ([], [1], [(0, -1)]))
    yield Call(make())
    yield Call(make(0, 3), 0)


def nansums(make):
    yield from sums(make)
    if make.dtype in INEXACT:
        yield Call(make(2, 3) + make.exactly([0, np.nan, 0]), 1)


def products(make):
    yield from over_one_dim(make)
    yield Call(with_zeros(make), 1)
    yield Call(make(0, 3), 0)
    yield Call(make(2, 3), 0, dtype=crenel.complex128)


def std(*args, **kwargs):
    return np.sqrt(var(*args, **kwargs))


def with_mean(name, spread):
    def reference(x, dim=None, keepdim=False, **options):
        return spread(x, dim, keepdim=keepdim, **options), np.mean(x, dim, keepdims=keepdim)

    return Op(name, reference, variances, INEXACT, lambda dtype: (to_real(dtype), dtype))


def logsumexp(x, axis, keepdims):
    return np.log(np.exp(x * 1.0).sum(axis, keepdims=keepdims))


def logsumexps(make):
    yield from (call for call in over_dims(make) if len(call.args) > 1)
    if make.dtype in INEXACT:
        yield Call(make(2, 3) + make.exactly([0, -np.inf, 0]), 1)


def norm(x, p="fro", dim=None, keepdim=False, dtype=None):
    options = {"axis": dim if x.ndim else None, "keepdims": keepdim}
    p = 2 if p in ("fro", None) else p
    if p == 0:
        return np.sum(x != 0, **options)
    if np.isinf(p):
        return (np.max if p > 0 else np.min)(abs(x), **options)
    return np.sum(abs(x) ** p, **options) ** (1 / p)


def norms(make):
    yield Call(make(2, 3))
    yield Call(make(), None)
    yield Call(make(2, 3, 2), "fro", (0, 2), True)
    yield from (Call(make(2, 3), p, 1) for p in (0, 1, 2, 0.5, 3, -1.5, np.inf, -np.inf))
    yield Call(make(2, 3, 2), 3, (2, 0), keepdim=True)
    yield Call(make(2, 0), 3, 1)
    if make.dtype not in COMPLEX:
        yield Call(make(2, 3), 2, dtype=crenel.float64)


def scans(make):
    yield Call(make(2, 4), 1)
    yield Call(make(), 0)
    yield from (Call(make(2, 3, 2), dim) for dim in (0, -2))
    yield Call(make(2, 1), 1)
    yield Call(make(2, 0), 1)


def accumulations(make):
    yield from scans(make)
    yield Call(with_zeros(make), 1)
    if make.dtype not in COMPLEX:
        yield Call(make(2, 3), dim=0, dtype=crenel.float64)


def running(accumulate):
    return lambda x, dim, dtype=None: accumulate(np.atleast_1d(x), dim).reshape(x.shape)


def diff(x, n=1, dim=-1, **ends):
    return np.diff(x, n, dim, **ends)


def diffs(make):
    yield from (Call(make(2, 4), n) for n in (0, 1, 2, 5))
    yield Call(make(2, 3), dim=0, prepend=make(1, 3))
    yield Call(make(2), 2, prepend=make(0), append=make(2))


OPS = [
    truth("all", np.all),
    truth("any", np.any),
    Op(
        "count_nonzero",
        reduction(np.count_nonzero),
        counts,
        result=always(crenel.int64),
        forms="method",
        errors=[BAD_DIM],
    ),
    Op("nansum", reduction(np.nansum), nansums, result=accumulated, forms=FORMS, errors=[BAD_DIM]),
    Op("prod", reduction(np.prod), products, result=accumulated, forms=FORMS, errors=[BAD_DIM]),
    Op("std", std, variances, INEXACT, to_real, FORMS, errors=[BAD_DIM, REPEATED_DIM]),
    with_mean("var_mean", var),
    with_mean("std_mean", std),
    Op(
        "logsumexp",
        reduction(logsumexp),
        logsumexps,
        result=to_float,
        forms=FORMS,
        errors=[BAD_DIM, REPEATED_DIM],
    ),
    Op(
        "norm",
        norm,
        norms,
        INEXACT,
        to_real,
        FORMS,
        errors=[
            Raises(RuntimeError, "not 'max'", Call(floats(2), "max")),
            Raises(RuntimeError, "at most two dims", Call(floats(1, 1, 1), "fro", (0, 1, 2))),
            Raises(RuntimeError, "is empty", Call(floats(2, 0), np.inf)),
            Raises(RuntimeError, "is empty", Call(floats(2, 0), -1, 1)),
            Raises(RuntimeError, "no narrower", Call(floats(2), dtype=crenel.float16)),
        ],
    ),
    *(
        Op(
            accumulate.__name__,
            running(accumulate),
            accumulations,
            result=accumulated,
            forms="method in_place out",
            errors=[BAD_DIM],
        )
        for accumulate in (np.cumsum, np.cumprod)
    ),
    Op(
        "logcumsumexp",
        running(lambda x, dim: np.log(np.exp(x).cumsum(dim))),
        scans,
        INEXACT,
        forms=FORMS,
        errors=[BAD_DIM],
    ),
    Op(
        "diff",
        diff,
        diffs,
        forms=FORMS,
        errors=[
            Raises(RuntimeError, "at least one dim", Call(floats())),
            Raises(RuntimeError, "negative", Call(floats(2), -1)),
            Raises(RuntimeError, "prepend and append", Call(floats(2, 3), append=floats(3, 1))),
        ],
    ),
]
