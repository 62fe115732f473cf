"""Sums of products, and distances."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats
from op_db.matmul import with_shapes
from op_db.statistics import accumulated, norm
from tensor_checks import COMPLEX, FLOATS, NUMBERS

FORMS = "method out"
VECTORS = with_shapes([(3,), (3,)], [(0,), (0,)])
NOT_VECTORS = Raises(RuntimeError, "two vectors", Call(floats(1, 1), floats(1)))
UNEQUAL = Raises(RuntimeError, "cannot be multiplied", Call(floats(2), floats(3)))


def equations(*samples):
    return lambda make: [
        Call(equation, *(make(*shape) for shape in shapes)) for equation, *shapes in samples
    ]


def einsums(make):
    yield from equations(
        ("ij, jk", (2, 3), (3, 2)),
        ("bi,bi->b", (2, 3), (2, 3)),
        ("a,B", (2,), (3,)),
        ("...ij,j...->i...", (2, 1, 2, 3), (3, 2)),
        ("iik,jl->jk", (2, 2, 3), (2, 2)),
        ("ij,jk->ki", (2, 1), (3, 2)),
        ("ij,jk->ik", (2, 0), (0, 2)),
        ("i,j,ij->", (2,), (3,), (2, 3)),
    )(make)
    yield Call(make(2, 3), [0, 30], make(3), [30], [..., 0])


def tensordots(make):
    yield Call(make(2, 3, 2), make(3, 2, 1))
    yield Call(make(2), make(), 0)
    yield Call(make(2, 3, 2), make(2, 2, 3), dims=([1, -1], [2, 0]))


def baddbmms(make):
    alpha, beta = (2 - 1j, 0.5j) if make.dtype in COMPLEX else (2, 3)
    yield Call(make(2, 2, 1), make(2, 2, 3), make(2, 3, 1))
    yield Call(make(2), make(2, 1, 3), make(2, 3, 2), alpha=alpha, beta=beta)
    yield Call(make(2, 1, 2), make(2, 1, 0), make(2, 0, 2), beta=beta)


def cdists(make):
    yield from (Call(make(2, 3), make(3, 3), p) for p in (2, 0, 1, 2.5, np.inf))
    yield Call(make(2, 1, 2, 3), make(2, 1, 3))
    yield Call(make(2, 2, 3), make(2, 3) + 7, compute_mode="use_mm_for_euclid_dist")
    yield Call(make(0, 3), make(2, 3))


def cdist(x1, x2, p=2, compute_mode=None):
    return norm(x1[..., None, :] - x2[..., None, :, :], p, -1)


def bad_equation(fragment, equation, *shapes):
    return Raises(RuntimeError, fragment, Call(equation, *(floats(*shape) for shape in shapes)))


OPS = [
    Op("dot", np.dot, VECTORS, NUMBERS, forms=FORMS, errors=[NOT_VECTORS, UNEQUAL]),
    Op("vdot", np.vdot, VECTORS, NUMBERS, forms=FORMS, errors=[NOT_VECTORS, UNEQUAL]),
    Op(
        "mv",
        np.dot,
        with_shapes([(2, 3), (3,)], [(2, 0), (0,)]),
        NUMBERS,
        forms=FORMS,
        errors=[Raises(RuntimeError, "a matrix and a vector", Call(floats(2), floats(2)))],
    ),
    Op(
        "outer",
        np.outer,
        with_shapes([(2,), (3,)], [(0,), (1,)]),
        forms=FORMS,
        aliases="ger",
        errors=[NOT_VECTORS],
    ),
    Op(
        "trace",
        np.trace,
        with_shapes([(3, 3)], [(2, 3)], [(3, 0)]),
        result=accumulated,
        forms="method",
        errors=[Raises(RuntimeError, "needs a matrix", Call(floats(2, 2, 2)))],
    ),
    Op(
        "baddbmm",
        lambda x, a, b, beta=1, alpha=1: beta * x + alpha * (a @ b),
        baddbmms,
        NUMBERS,
        forms="method in_place out",
        errors=[
            Raises(RuntimeError, "batch sizes", Call(floats(), floats(1, 2, 2), floats(2, 2, 2))),
            Raises(RuntimeError, "broadcast", Call(floats(3), floats(1, 2, 2), floats(1, 2, 2))),
        ],
    ),
    Op(
        "einsum",
        np.einsum,
        einsums,
        errors=[
            bad_equation("for 2 operands", "i,j", (2,)),
            bad_equation("only letters", "i.", (2,)),
            bad_equation("only letters", "......", (2,)),
            bad_equation("do not fit", "ij...", (2,)),
            bad_equation("do not fit", "i", (2, 2)),
            bad_equation("of one size", "ii", (1, 2)),
            bad_equation("do not broadcast", "i,i", (2,), (3,)),
            bad_equation("'i' in 'i->ii'", "i->ii", (2,)),
            bad_equation("'j' in 'i->j'", "i->j", (2,)),
            Raises(ValueError, "from 0 to 51", Call(floats(2), [52])),
            Raises(ValueError, "give an equation", Call("i")),
            Raises(TypeError, "must be a tensor", Call("i", 1)),
        ],
    ),
    Op(
        "einsum",
        lambda equation, x: np.einsum(equation, x * 1),
        equations(("ii", (3, 3)), ("iji->j", (2, 3, 2)), ("i...->...", (2, 3))),
        result=accumulated,
        variant="sum",
    ),
    Op(
        "einsum",
        np.einsum,
        equations(("ba", (2, 3)), ("iji->ji", (2, 3, 2)), ("", ())),
        view=True,
        variant="view",
    ),
    Op(
        "tensordot",
        lambda a, b, dims=2: np.tensordot(a, b, dims),
        tensordots,
        forms="out",
        errors=[
            Raises(RuntimeError, "sizes differ", Call(floats(2), floats(3), 1)),
            Raises(RuntimeError, "cannot contract 2", Call(floats(2), floats(2))),
            Raises(RuntimeError, "equal in number", Call(floats(2), floats(2), ([0], []))),
            Raises(IndexError, "no dim", Call(floats(), floats(1), ([0], [0]))),
        ],
    ),
    Op(
        "cdist",
        cdist,
        cdists,
        FLOATS,
        errors=[
            Raises(RuntimeError, "(..., N, D)", Call(floats(2, 3), floats(2, 2))),
            Raises(RuntimeError, "at least 0", Call(floats(2, 3), floats(2, 3), -1)),
            Raises(ValueError, "compute_mode", Call(floats(2, 3), floats(2, 3), 1, "fast")),
        ],
    ),
]
