"""Views, indexing and joining."""

import numpy as np

from op_db.entry import (
    Call,
    Op,
    Raises,
    floats,
    longs,
    on_a_copy,
    unless_destination_is_batched,
)

X = floats(2, 3)
CUBE = (2, 3, 4)
METHOD = {"forms": "method"}
IN_PLACE = {"forms": "method in_place"}


def view(name, reference, cases, errors=(), **fields):
    """Each case is the input's shape and the other arguments. Each error's input is `X`."""
    return Op(
        name,
        reference,
        lambda make: [Call(make(*shape), *args) for shape, *args in cases],
        errors=[Raises(error, fragment, Call(X, *args)) for error, fragment, *args in errors],
        view=True,
        **fields,
    )


def shaped_as(name, reference, cases, **fields):
    def samples(make):
        return [Call(make(*shape), make(*other)) for shape, other in cases]

    return Op(name, lambda x, other: reference(x, other.shape), samples, view=True, **fields)


def flatten(x, start=0, end=-1):
    shape = x.shape or (1,)
    start, end = start % len(shape), end % len(shape) + 1
    return x.reshape(*shape[:start], np.prod(shape[start:end]), *shape[end:])


def unflatten(x, dim, sizes):
    return x.reshape(*x.shape[: dim % x.ndim], *sizes, *x.shape[dim % x.ndim + 1 :])


def squeeze(x, dims=None):
    if dims is None or x.ndim == 0:
        return x.squeeze()
    return x.squeeze(tuple(dim for dim in np.atleast_1d(dims) if x.shape[dim] == 1))


def expand(x, sizes):
    return x + np.zeros([1 if size == -1 else size for size in sizes], x.dtype)


def as_strided(x, size, stride, offset=0):
    return x.ravel()[offset + np.tensordot(np.array(stride, int), np.indices(size), 1)]


def strided_from_start(restride, x, size, stride, offset=None):
    return restride(x, size, stride, None if offset is None else x.storage_offset() + offset)


def split(x, sizes, dim=0):
    cuts = range(sizes, x.shape[dim], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1]
    return np.split(x, cuts, dim)


def chunk(x, chunks, dim=0):
    return split(x, -(-x.shape[dim] // chunks), dim) if x.shape[dim] else [x] * chunks


def assigned(x, key, value):
    x[key] = value
    return x


def assignments(make):
    yield Call(make(), (), make())
    yield Call(make(2, 3), 1, make(3))
    yield Call(make(2, 3), 1, make(1, 1, 3))
    yield Call(make(*CUBE), np.s_[..., 1::2], make(3, 1))
    yield Call(make(2, 3), np.s_[:, 1], 1)
    yield Call(make(2, 3), np.s_[2:], make(3))


def selections(make):
    yield Call(make(4), 0, make.ids(6, below=4))
    yield Call(make(*CUBE), 1, make.ids(4, below=3))
    yield Call(make(*CUBE), -1, make.ids(2, below=4).int())
    yield Call(make(2, 3), 0, make.ids(below=2))
    yield Call(make(2, 3), 1, make.ids(0, below=3))
    yield Call(make(), 0, make.ids(1, below=1))


def joins(*cases):
    return lambda make: [Call([make(*shape) for shape in shapes], dim) for dim, *shapes in cases]


SAME_SIZE = [((), (1, 1)), ((1,), ()), (CUBE, (6, 4)), ((0, 3), (3, 0, 2))]
RESHAPES = [*SAME_SIZE, (CUBE, (-1, 2, 2)), ((6,), (6,))]
RESHAPE_ERRORS = [(RuntimeError, "6 elements", (4, -1)), (RuntimeError, "only one", (-1, -1))]
GROWN = [((), (2,)), ((3, 1), (2, 3, 4)), ((1, 2), (0, 2))]
SWAPS = [((), 0, -1), (CUBE, 0, 2), (CUBE, -1, 1), (CUBE, 1, 1), ((0, 2), 0, 1)]
BAD_SWAP = [(IndexError, "out of range", 0, 2)]
SECTIONS = [((5,), [2, 0, 3]), (CUBE, [1, 3], -1)]
KEYS = [1, -1, (), ..., None, np.s_[:, 1], np.s_[..., ::3], np.s_[1, None, -2:, 0], np.s_[5:, :9]]

OPS = [
    view("reshape", np.reshape, RESHAPES, RESHAPE_ERRORS, **METHOD),
    view("Tensor.view", np.reshape, RESHAPES, RESHAPE_ERRORS, needs_contiguous=True),
    shaped_as("Tensor.reshape_as", np.reshape, SAME_SIZE),
    shaped_as(
        "Tensor.view_as",
        np.reshape,
        SAME_SIZE,
        needs_contiguous=True,
        errors=[Raises(RuntimeError, "cannot be viewed", Call(X.T, floats(6)))],
    ),
    view(
        "Tensor.expand",
        expand,
        [*GROWN, ((3, 1), (-1, 2))],
        [(RuntimeError, "cannot expand", (2, 4)), (RuntimeError, "cannot expand", (3,))],
    ),
    shaped_as("Tensor.expand_as", expand, GROWN),
    view(
        "flatten",
        flatten,
        [((),), (CUBE,), (CUBE, 1), (CUBE, 0, -2), (CUBE, 1, 1), ((2, 0, 3), 1)],
        [(RuntimeError, "comes after", 1, 0)],
        **METHOD,
    ),
    view(
        "unflatten",
        unflatten,
        [(CUBE, -1, (2, 2)), (CUBE, 1, (1, -1)), ((2, 0), 1, (3, 0))],
        [(RuntimeError, "3 elements", 1, (2, 2))],
        **METHOD,
    ),
    view(
        "unsqueeze",
        np.expand_dims,
        [((), 0), (CUBE, 1), (CUBE, -1), ((0,), 1)],
        [(IndexError, "out of range", 3)],
        **IN_PLACE,
    ),
    view(
        "squeeze",
        squeeze,
        [((), 0), ((1, 3, 1),), ((1, 3, 1), -1), ((1, 3, 1), (0, 1)), ((0, 1),)],
        [(IndexError, "out of range", 2)],
        **IN_PLACE,
    ),
    view(
        "permute",
        np.transpose,
        [((), ()), (CUBE, (2, 0, 1)), (CUBE, (0, -1, 1)), ((0, 2), (1, 0))],
        [(RuntimeError, "needs 2 dims", (0,)), (RuntimeError, "dim 0", (0, 0))],
        **METHOD,
    ),
    view(
        "transpose",
        lambda x, a, b: x.swapaxes(a, b) if x.ndim else x,
        SWAPS,
        BAD_SWAP,
        aliases="swapdims swapaxes",
        **IN_PLACE,
    ),
    view(
        "movedim",
        lambda x, a, b: np.moveaxis(x, a, b) if x.ndim else x,
        SWAPS,
        BAD_SWAP,
        aliases="moveaxis",
        **METHOD,
    ),
    view("t", np.transpose, [((),), ((3,),), ((2, 3),)], **IN_PLACE),
    view("Tensor.T", np.transpose, [((),), ((2, 3),), (CUBE,)]),
    view("Tensor.mT", lambda x: x.swapaxes(-1, -2), [((2, 3),), (CUBE,)]),
    view(
        "as_strided",
        as_strided,
        [
            ((6,), (2, 2), (1, 3)),
            ((2, 3), (3, 3), (1, 1), 1),
            ((4,), (2, 3), (0, 1), 1),
            ((4,), (), (), 2),
            ((4,), (0, 2), (1, 1)),
        ],
        [(RuntimeError, "reach past", (7,), (1,)), (RuntimeError, "negative", (2,), (-1,))],
        through=strided_from_start,
        needs_contiguous=True,
        **IN_PLACE,
    ),
    view(
        "narrow",
        lambda x, dim, start, length: x.take(range(start, start + length), dim),
        [((5,), 0, 1, 3), (CUBE, -1, -3, 2), (CUBE, 1, 3, 0)],
        [(RuntimeError, "past the end", 1, 2, 2), (IndexError, "out of range", 1, 4, 0)],
        **METHOD,
    ),
    view(
        "select",
        lambda x, dim, index: x.take(index, dim),
        [((5,), 0, 1), (CUBE, -2, -1), ((2, 0), 0, 1)],
        [(IndexError, "index 3", 1, 3)],
        **METHOD,
    ),
    view(
        "split",
        split,
        [((5,), 2), (CUBE, 9, 1), ((0, 2), 1), *SECTIONS],
        [(RuntimeError, "size 0", 0), (RuntimeError, "add up to 2", [1, 2])],
        **METHOD,
    ),
    view("split_with_sizes", split, SECTIONS, [(RuntimeError, "non-negative", [3, -1])], **METHOD),
    view(
        "chunk",
        chunk,
        [((5,), 2), (CUBE, 3, -1), ((0,), 2)],
        [(RuntimeError, "positive", 0)],
        **METHOD,
    ),
    view(
        "unbind",
        lambda x, dim=0: list(np.moveaxis(x, dim, 0)),
        [((3,),), (CUBE, -2), ((2, 0),)],
        [(IndexError, "out of range", 2)],
        **METHOD,
    ),
    view(
        "Tensor.__getitem__",
        lambda x, key: x[key],
        [((), None), ((), ...), *((CUBE, key) for key in KEYS)],
        [
            (IndexError, "index 2", 2),
            (IndexError, "too many", (0, 0, 0)),
            (ValueError, "step", np.s_[::-1]),
        ],
    ),
    Op(
        "Tensor.__setitem__",
        assigned,
        assignments,
        through=on_a_copy,
        vmap_error=unless_destination_is_batched,
        errors=[Raises(RuntimeError, "cannot write shape", Call(X, 0, floats(2)))],
    ),
    Op(
        "index_select",
        lambda x, dim, ids: x.take(ids.ravel(), dim) if x.ndim else x,
        selections,
        forms="method out",
        errors=[
            Raises(IndexError, "out of bounds", Call(X, 0, 2 * longs(1))),
            Raises(IndexError, "at most one dim", Call(X, 0, longs(1, 1))),
            Raises(RuntimeError, "integers", Call(X, 0, floats(1))),
        ],
    ),
    Op(
        "cat",
        lambda xs, dim: np.concatenate([x for x in xs if x.shape != (0,)] or xs, dim),
        joins(
            (0, (3,)),
            (0, (2, 3), (1, 3)),
            (-1, (2, 1), (2, 0), (2, 3)),
            (1, (0,), (2, 3)),
            (0, (0,), (0,)),
        ),
        forms="out",
        aliases="concat concatenate",
        errors=[
            Raises(ValueError, "at least one", Call([])),
            Raises(RuntimeError, "0-dim", Call([floats(), floats()])),
            Raises(RuntimeError, "tensor 1 has", Call([X, floats(2, 2)])),
        ],
    ),
    Op(
        "stack",
        np.stack,
        joins((0, (), ()), (0, (3,)), (1, (2, 3), (2, 3)), (-1, (2,), (2,), (2,)), (0, (0,), (0,))),
        forms="out",
        errors=[Raises(RuntimeError, "must be equal", Call([X, floats(1, 3)]))],
    ),
]
