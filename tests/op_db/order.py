"""Ops that choose elements by their order."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, floats, longs
from op_db.reduce import BAD_DIM, EMPTY_DIM, FORMS
from op_db.statistics import scans
from tensor_checks import FLOATS, ORDERED


def choosing(find):
    """The reference of an op whose positions in one line are `find(line, ...)`."""

    def reference(x, dim=-1, keepdim=True, **options):
        lines = np.moveaxis(np.atleast_1d(x), dim, -1)
        count = len(find(np.zeros(lines.shape[-1]), **options))
        found = np.zeros((*lines.shape[:-1], count), np.int64)
        for place in np.ndindex(lines.shape[:-1]):
            found[place] = find(lines[place], **options)
        results = [np.moveaxis(y, -1, dim) for y in (np.take_along_axis(lines, found, -1), found)]
        return [y if x.ndim and keepdim else y.squeeze(dim) for y in results]

    return reference


def choosing_one(find):
    reference = choosing(lambda line, **options: [find(line, **options)])
    return lambda x, dim=-1, keepdim=False, **options: reference(x, dim, keepdim, **options)


def in_order(line, descending=False, stable=None):
    keys = [(True, 0) if np.isnan(x) else (False, x) for x in line]
    return sorted(range(len(line)), key=keys.__getitem__, reverse=descending)


def top(line, k, largest=True, sorted=True):
    return in_order(line, largest)[:k]


def nanmedian(line):
    return in_order(line)[max(np.sum(~np.isnan(line)) - 1, 0) // 2]


def median(line):
    return np.isnan(line).argmax() if np.isnan(line).any() else nanmedian(line)


def last_extremes(find):
    return lambda line: [end - find(line[end::-1]) for end in range(len(line))]


def sorts(make):
    yield from scans(make)
    yield Call(make(2, 5), descending=True, stable=True)


def tops(make):
    yield from (Call(make(2, 5), k=k) for k in (0, 2, 5))
    yield Call(make(), k=1)
    yield Call(make(9, 2), k=1, dim=0)
    yield Call(make(2, 4, 2), k=3, dim=1, largest=False, sorted=False)


def along_one_dim(make, **options):
    yield Call(make(2, 4), dim=1, **options)
    yield Call(make(2, 3, 2), dim=-2, keepdim=True, **options)
    yield Call(make(0, 3), dim=1, **options)
    if not options:
        yield Call(make(), 0)


def skipping_nan(make):
    yield from along_one_dim(make)
    if make.dtype in FLOATS:
        yield Call(make(2, 5) + make.exactly([0, np.nan, 0, np.nan, 0]), 1)


def wholes(make):
    return [Call(make(*shape)) for shape in [(2, 3), (), (5,)]]


def with_indices(name, reference, samples, *errors):
    def result(dtype):
        return dtype, crenel.int64

    return Op(name, reference, samples, ORDERED, result, FORMS, errors=errors)


def of_all(name, reference, *errors):
    return Op(name, reference, wholes, ORDERED, forms=FORMS, errors=errors, variant="all")


def extremes(name, find, of_two):
    def pairs(make):
        return [Call(make(2, 3), make(3))]

    return [
        with_indices(name, choosing_one(find), along_one_dim, BAD_DIM, EMPTY_DIM),
        of_all(name, getattr(np, name), Raises(RuntimeError, "no elements", Call(floats(0)))),
        Op(name, of_two, pairs, ORDERED, forms=FORMS, variant="pair"),
        with_indices(f"cum{name}", choosing(last_extremes(find)), scans, BAD_DIM),
    ]


def medians(name, find, samples):
    return [
        with_indices(name, choosing_one(find), samples, BAD_DIM, EMPTY_DIM),
        of_all(
            name,
            lambda x: x.ravel()[find(x.ravel())],
            Raises(RuntimeError, "no elements", Call(longs(0))),
        ),
    ]


OPS = [
    with_indices("sort", choosing(in_order), sorts, BAD_DIM),
    Op(
        "argsort",
        lambda *args, **kwargs: choosing(in_order)(*args, **kwargs)[1],
        sorts,
        ORDERED,
        lambda _: crenel.int64,
        FORMS,
        errors=[BAD_DIM],
    ),
    with_indices(
        "topk",
        choosing(top),
        tops,
        *(Raises(RuntimeError, "from 0 to 3", Call(floats(3), k)) for k in (-1, 4, 2**62)),
    ),
    with_indices(
        "kthvalue",
        choosing_one(lambda line, k: in_order(line)[k - 1]),
        lambda make: along_one_dim(make, k=2),
        *(Raises(RuntimeError, "from 1 to 3", Call(floats(3), k)) for k in (0, 4)),
    ),
    *extremes("max", np.argmax, np.maximum),
    *extremes("min", np.argmin, np.minimum),
    *medians("median", median, along_one_dim),
    *medians("nanmedian", nanmedian, skipping_nan),
]
