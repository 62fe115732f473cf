"""Searching and counting."""

import itertools

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, always, floats, longs
from tensor_checks import ALL, INTEGERS, ORDERED

X = floats(2, 3)
POSITIONS = always(crenel.int64)


def unless_first_is_shared(batched):
    return "vmap" if batched[0] else None


def rounded(make, *shape):
    """Few distinct values, so that there are ties."""
    return make.ids(*shape, below=3).to(make.dtype)


def searchsorted(sequence, values, right=False, side="left"):
    side = "right" if right else side
    if sequence.ndim == 1:
        return np.sort(sequence).searchsorted(values, side)
    rows = [searchsorted(*row, side=side) for row in zip(sequence, values, strict=True)]
    return np.array(rows).reshape(values.shape)


def with_a_sorter(search, sequence, values, **options):
    return search(sequence, values, sorter=sequence.argsort(), **options)


def searches(make):
    yield Call(rounded(make, 5), rounded(make, 2, 5))
    yield Call(rounded(make, 2, 4), rounded(make, 2, 3), right=True)
    yield Call(rounded(make, 4), 0.5, side="right")
    yield Call(make(0), make(2))


def bincount(ids, weights=None, minlength=0):
    return np.bincount(ids, weights, minlength)


def runs(x, dim, order):
    """The values, the inverse and the counts, after `order` has arranged the slices."""
    slices = x.reshape(-1) if dim is None else np.moveaxis(x, dim, 0)
    positions = order(range(len(slices)), key=lambda i: slices[i].tolist())
    groups = [list(run) for _, run in itertools.groupby(positions, lambda i: slices[i].tolist())]
    inverse = np.zeros(len(slices), int)
    for number, group in enumerate(groups):
        inverse[group] = number
    values = slices[[group[0] for group in groups]]
    counts = np.array([len(group) for group in groups], int)
    if dim is None:
        return values, inverse.reshape(x.shape), counts
    return np.moveaxis(values, 0, dim), inverse, counts


def merging(name, order, dtypes):
    shapes = [((2, 4), None), ((6, 2), 0), ((1, 5, 2), -2), ((), None), ((0,), None)]
    common = {
        "samples": lambda make: [Call(make(*shape), dim=dim) for shape, dim in shapes],
        "dtypes": dtypes,
        "forms": "method",
        "vmap_error": unless_first_is_shared,
    }

    def positions(function, x, **options):
        return function(x.cdouble().abs() > 1, return_inverse=True, return_counts=True, **options)[
            1:
        ]

    yield Op(
        name,
        lambda x, dim: runs(x, dim, order)[0],
        errors=[Raises(IndexError, "out of range", Call(X, dim=2))],
        **common,
    )
    yield Op(
        name,
        lambda x, dim: runs(abs(x) > 1, dim, order)[1:],
        through=positions,
        result=POSITIONS,
        variant="positions",
        **{**common, "dtypes": ALL},
    )


OPS = [
    Op(
        "searchsorted",
        searchsorted,
        searches,
        dtypes=ORDERED,
        result=POSITIONS,
        through=with_a_sorter,
        forms="out",
        errors=[
            Raises(RuntimeError, "only in the last dim", Call(X, floats(3, 3))),
            Raises(RuntimeError, "contradicts", Call(X, X, side="left", right=True)),
            Raises(RuntimeError, "not 'up'", Call(X, X, side="up")),
        ],
    ),
    Op(
        "bucketize",
        lambda x, edges, right=False, **_: searchsorted(edges, x, right),
        lambda make: [
            Call(rounded(make, 2, 3), rounded(make, 4), right=right, out_int32=True)
            for right in (False, True)
        ],
        dtypes=ORDERED,
        result=always(crenel.int32),
        through=lambda bucketize, x, edges, **options: bucketize(x, edges.sort()[0], **options),
        forms="out",
        errors=[Raises(RuntimeError, "one dim", Call(X, X))],
    ),
    Op(
        "isin",
        np.isin,
        lambda make: [
            Call(rounded(make, 2, 3), rounded(make, 2, 1)),
            Call(rounded(make, 4), 257, invert=True),
            Call(1, rounded(make, 2)),
            Call(make(2), make(0)),
        ],
        dtypes=ORDERED,
        result=always(crenel.bool),
        forms="out",
    ),
    Op(
        "bincount",
        bincount,
        lambda make: [Call(rounded(make, 7)), Call(make(0)), Call(rounded(make, 2), minlength=5)],
        dtypes=INTEGERS,
        result=POSITIONS,
        forms="method",
        vmap_error=unless_first_is_shared,
        errors=[
            Raises(RuntimeError, "holds -1", Call(-longs(2))),
            Raises(RuntimeError, "overflows", Call(longs(1) * (2**63 - 1))),
            Raises(RuntimeError, "one dim", Call(longs(1, 1))),
            Raises(RuntimeError, "weights have shape", Call(longs(2), floats(3))),
        ],
    ),
    Op(
        "bincount",
        bincount,
        lambda make: [Call(make.ids(6, below=4), make(6))],
        dtypes=ORDERED,
        result=lambda dtype: dtype if dtype == crenel.float32 else crenel.float64,
        vmap_error=unless_first_is_shared,
        variant="weights",
    ),
    Op(
        "nn.functional.one_hot",
        lambda ids, classes: np.eye(classes, dtype=int)[ids],
        lambda make: [Call(rounded(make, *shape), 4) for shape in [(2, 3), (), (0,)]],
        dtypes=INTEGERS,
        result=POSITIONS,
        errors=[
            Raises(RuntimeError, "index 1", Call(longs(2), 1)),
            Raises(RuntimeError, "Pass num_classes", Call(longs(0))),
            Raises(RuntimeError, "holds -1", Call(-longs(2))),
        ],
    ),
    *merging("unique", sorted, ORDERED),
    *merging("unique_consecutive", lambda positions, key: positions, ALL),
]
