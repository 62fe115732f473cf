"""Moving, cutting, joining and repeating dims, and evenly spaced numbers."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, floats, longs
from op_db.pointwise import SHAPES
from op_db.views import CUBE, GROWN, METHOD, X, expand, view
from tensor_checks import ALL, INEXACT


def cases(*rows):
    """Each row is the input's shape and the other arguments."""
    return lambda make: [Call(make(*shape), *args) for shape, *args in rows]


def refusals(*rows):
    return [Raises(error, fragment, Call(X, *args)) for error, fragment, *args in rows]


def stacker(name, reference, *groups, **fields):
    return Op(
        name,
        reference,
        lambda make: [Call([make(*shape) for shape in shapes]) for shapes in groups],
        forms="out",
        errors=[Raises(RuntimeError, "at least one", Call([]))],
        **fields,
    )


def on_copies(function, *tensors, **options):
    """Results that view several inputs are copied; test_shapes.py checks what they share."""
    return [result.clone() for result in function(*tensors, **options)]


def interleave(x, repeats, dim=None, output_size=None):
    return np.repeat(x, repeats, dim)


def counted_interleavings(make):
    yield Call(make(2, 3), crenel.tensor([2, 0, 1]), 1)
    yield Call(make(2, 3), crenel.tensor([1, 3]).int(), -2)
    yield Call(make(2, 2), crenel.tensor([1, 0, 0, 2]))
    yield Call(make(3), crenel.tensor(2), output_size=6)
    yield Call(make(0, 2), longs(0), 0)


def spaced(name, reference, *rows):
    def samples(make):
        yield from (Call(*row, dtype=make.dtype) for row in [(0, 2, 3), (2, 0, 1), (1, 2, 0)])
        if make.dtype in INEXACT:
            yield from (Call(*row, dtype=make.dtype) for row in rows)
        if make.dtype.is_complex:
            yield Call(1j, 1 - 1j, 4, dtype=make.dtype)

    return Op(
        name,
        lambda start, end, steps, *base, dtype: reference(start, end, steps, True, *base),
        samples,
        [dtype for dtype in ALL if dtype != crenel.bool],
        forms="out",
        errors=[
            Raises(RuntimeError, "negative", Call(0, 1, -1)),
            Raises(RuntimeError, "does not fit", Call(0, 200, 2, dtype=crenel.int8)),
            Raises(RuntimeError, "cannot be float32", Call(0, 1j, 2, dtype=crenel.float32)),
        ],
    )


RANKS = [((),), ((3,),), ((2, 3),), (CUBE,)]
REPEATS = [((), ()), ((), (2,)), ((2, 3), (2, 1)), ((2, 3), (2, 1, 2)), ((2,), (0,)), ((0,), (2,))]
UNEVEN = [(RuntimeError, "equal parts", 5), (RuntimeError, "equal parts", 0)]

OPS = [
    view(
        "movedim",
        np.moveaxis,
        [((), (), ()), (CUBE, (0, 1), (-1, 0)), (CUBE, (2, 0, 1), (1, 2, 0))],
        [(RuntimeError, "equally many", (0, 1), 0), (RuntimeError, "dim 0", (0, 0), (0, 1))],
        variant="several",
        **METHOD,
    ),
    view("broadcast_to", expand, GROWN, [(RuntimeError, "cannot expand", (3,))], **METHOD),
    view("ravel", np.ravel, [(shape,) for shape in SHAPES], **METHOD),
    *(view(f"atleast_{n}d", getattr(np, f"atleast_{n}d"), RANKS) for n in (1, 2, 3)),
    Op(
        "broadcast_tensors",
        lambda *arrays: list(np.broadcast_arrays(*arrays)),
        lambda make: [Call(make(2)), Call(make(2, 1), make(3), make()), Call(make(0, 1), make(2))],
        through=on_copies,
        errors=[Raises(RuntimeError, "broadcast", Call(floats(2), floats(3)))],
    ),
    Op(
        "meshgrid",
        lambda *vectors, indexing="ij": list(np.meshgrid(*vectors, indexing=indexing)),
        lambda make: [
            Call(make(2), indexing="xy"),
            Call(make(2), make(3)),
            Call(make(2), make(3), make(), indexing="xy"),
            Call(make(0), make(2), indexing="ij"),
        ],
        through=on_copies,
        errors=[
            Raises(RuntimeError, "0 or 1 dims", Call(X)),
            Raises(RuntimeError, "int64", Call(floats(2), longs(2))),
            Raises(RuntimeError, "'yx'", Call(floats(2), indexing="yx")),
            Raises(TypeError, "expected tensors", Call(floats(2), 3)),
        ],
    ),
    view(
        "tensor_split",
        np.array_split,
        [((5,), 3), ((2,), 4), (CUBE, [1, -1], -1), (CUBE, [2, 1, 9], 1), ((3,), []), ((0,), 2)],
        [(RuntimeError, "positive", 0), (RuntimeError, "limit", 2**62), (TypeError, "'a'", "a")],
        **METHOD,
    ),
    view("hsplit", np.hsplit, [((4,), 2), (CUBE, 3), (CUBE, [2])], UNEVEN, **METHOD),
    view("vsplit", np.vsplit, [((4, 1), 2), (CUBE, [1, 5])], UNEVEN, **METHOD),
    view("dsplit", np.dsplit, [(CUBE, 2), (CUBE, [3])], [(RuntimeError, "3 dims", 1)], **METHOD),
    stacker("hstack", np.hstack, [(), (2,)], [(2, 1), (2, 3)]),
    stacker("vstack", np.vstack, [(), ()], [(3,), (2, 3)], aliases="row_stack"),
    stacker("dstack", np.dstack, [(2,), (2,)], [(2, 3), (2, 3, 2)]),
    stacker("column_stack", np.column_stack, [(), ()], [(3,), (3, 2)]),
    Op(
        "diag",
        np.diag,
        cases(((3,),), ((2,), -2), ((2, 3),), ((2, 3), 1), ((2, 2), 5), ((0,), 1)),
        forms="method out",
        errors=[Raises(RuntimeError, "vector or a matrix", Call(floats()))],
    ),
    Op(
        "Tensor.repeat",
        np.tile,
        cases(*REPEATS),
        errors=refusals(
            (RuntimeError, "each dim", 2),
            (RuntimeError, "negative", 1, -1),
            (RuntimeError, "overflow", 2**62, 1),
        ),
    ),
    Op("tile", np.tile, cases(*REPEATS, ((2, 3), (2,))), **METHOD),
    Op(
        "repeat_interleave",
        interleave,
        cases(((), 2), ((2, 3), 2), ((2, 3), 2, 0), ((2, 3), 3, -1), ((2,), 1), ((2,), 0, 0)),
        errors=refusals((RuntimeError, "negative", -1), (IndexError, "out of range", 2, 2)),
        **METHOD,
    ),
    Op(
        "repeat_interleave",
        interleave,
        counted_interleavings,
        errors=[
            *refusals(
                (RuntimeError, "1 or 3 entries", longs(2), 1),
                (RuntimeError, "negative", -longs(2), 0),
                (RuntimeError, "more than int64", 2**62 * longs(2), 0),
                (RuntimeError, "integers", floats(2), 0),
            ),
            Raises(RuntimeError, "add up to 2", Call(X, longs(2), 0, output_size=3)),
        ],
        # The counts give the result its shape.
        vmap_error=lambda batched: "vmap" if batched[-1] else None,
        variant="by_tensor",
        **METHOD,
    ),
    Op(
        "roll",
        np.roll,
        cases(
            ((5,), 2, 0),
            ((5,), -7, 0),
            ((3,), 3),
            ((), 1),
            ((2, 3), 4),
            (CUBE, (1, 2, -1), (0, -1, 2)),
            ((0, 2), 1, 0),
        ),
        errors=refusals((RuntimeError, "each dim", (1, 2), 0), (IndexError, "out of range", 1, 2)),
        **METHOD,
    ),
    spaced("linspace", np.linspace, (-1, 2.5, 6), (3, -3, 7)),
    spaced("logspace", np.logspace, (-1, 2.5, 6), (3, -3, 7, 2)),
    Op(
        "Tensor.new_tensor",
        lambda x, data: np.array(data),
        cases(((2,), 1), ((2,), [[1, 0], [0, 1]]), ((), [])),
    ),
    Op(
        "Tensor.type",
        lambda x, dtype: x,
        lambda make: [Call(make(3), make.dtype), Call(make(3), make(1).type())],
        view=True,
        errors=refusals((ValueError, "names no type", "float")),
    ),
]
