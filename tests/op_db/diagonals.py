"""Diagonals, triangles, windows and flips."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats

X = floats(2, 3)
CUBE = (2, 3, 4)
HUGE = 2**63 - 1


def on_shapes(*cases):
    return lambda make: [Call(make(*shape), *args) for shape, *args in cases]


def diagonal(x, offset=0, dim1=0, dim2=1):
    return x.diagonal(np.clip(offset, -9, 9), dim1, dim2)


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    size = x.shape[-1] + abs(offset)
    matrices = np.zeros((*x.shape[:-1], size, size), x.dtype)
    matrices[..., np.eye(size, k=offset, dtype=bool)] = x
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def unfold(x, dim, size, step):
    if x.ndim == 0:
        return x.reshape(1)[:size]
    starts = range(0, x.shape[dim] - size + 1, step)
    windows = [np.moveaxis(x, dim, -1)[..., start : start + size] for start in starts]
    return np.stack(windows, dim % x.ndim)


def triangle(name, reference):
    return Op(
        name,
        lambda x, diagonal=0: reference(x, np.clip(diagonal, -9, 9)),
        on_shapes(((3, 3),), (CUBE, 1), ((4, 2), -1), ((2, 2), HUGE), ((2, 2), -HUGE), ((0, 2),)),
        forms="method in_place out",
        errors=[Raises(RuntimeError, "at least 2 dims", Call(floats(3)))],
    )


OPS = [
    Op(
        "diagonal",
        diagonal,
        on_shapes(((3, 3),), (CUBE, 1, 1, 2), (CUBE, -1, -1, 0), ((2, 3), HUGE), ((0, 2), 1)),
        forms="method",
        view=True,
        errors=[
            Raises(RuntimeError, "dim 1", Call(X, 0, 1, -1)),
            Raises(IndexError, "out of range", Call(floats(3))),
        ],
    ),
    Op(
        "diag_embed",
        diag_embed,
        on_shapes(((3,),), ((2, 3), 1), ((2, 2), -1, 2, 0), ((0,), 2)),
        forms="method",
        errors=[
            Raises(RuntimeError, "dim 1", Call(X, 0, 1, 1)),
            Raises(RuntimeError, "overflows", Call(X, HUGE)),
            Raises(RuntimeError, "overflows", Call(X, -(2**62))),
        ],
    ),
    triangle("tril", np.tril),
    triangle("triu", np.triu),
    Op(
        "eye",
        lambda *sizes, dtype: np.eye(*sizes),
        lambda make: [Call(*sizes, dtype=make.dtype) for sizes in [(3,), (2, 4), (3, 1), (0, 2)]],
        forms="out",
        errors=[Raises(RuntimeError, "negative", Call(2, -1))],
    ),
    Op(
        "Tensor.unfold",
        unfold,
        on_shapes(
            ((5,), 0, 3, 1),
            (CUBE, 1, 2, 1),
            ((2, 7), -1, 2, 3),
            ((3,), 0, 2, HUGE),
            ((2,), 0, 0, 1),
            ((), 0, 1, 1),
        ),
        view=True,
        errors=[
            Raises(RuntimeError, "from 0 to 3", Call(X, 1, 4, 1)),
            Raises(RuntimeError, "step", Call(X, 1, 2, 0)),
        ],
    ),
    Op(
        "flip",
        lambda x, dims: np.flip(x, dims) if x.ndim else x,
        on_shapes(((4,), (0,)), (CUBE, (-1, 0)), ((3, 2), (0,)), (CUBE, ()), ((), (0,))),
        forms="method",
        errors=[Raises(RuntimeError, "dim 0", Call(X, (0, -2)))],
    ),
]
