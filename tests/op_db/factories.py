"""Functions that make tensors. test_random.py has the distributions of the random ones."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises
from op_db.pointwise import SHAPES
from tensor_checks import ALL, FLOATS, INEXACT, REALS


def then_zeroed(make, *args, **options):
    return make(*args, **options).zero_()


def then_zeroed_if_within(radius):
    """Replaces each random draw by whether it lies outside the radius."""

    def through(draw, *args, **options):
        drawn = draw(*args, **options)
        return drawn.copy_(drawn.abs() > radius)

    return through


def filler(name, value, *args, dtypes=ALL, through=None, new=True):
    """`name`, `name_like` and `Tensor.new_name`, which take `args` after the shape."""

    def sized(make):
        return [Call(shape, *args, dtype=make.dtype) for shape in SHAPES]

    def like(make):
        yield from (Call(make(*shape), *args) for shape in SHAPES)
        yield Call(make(2), *args, dtype=crenel.float64)
        yield Call(make(1, 2, 2, 2), *args, memory_format=crenel.channels_last)

    def from_tensor(make):
        yield from (Call(make(2), shape, *args) for shape in SHAPES)
        yield Call(make(2), (3,), *args, dtype=crenel.float64)

    fields = {"dtypes": dtypes, "through": through}
    errors = [Raises(RuntimeError, "negative", Call((2, -1), *args))]
    yield Op(
        name,
        lambda size, *_, **__: np.full(size, value),
        sized,
        forms="out",
        errors=errors,
        **fields,
    )
    yield Op(f"{name}_like", lambda x, *_, **__: np.full(x.shape, value), like, **fields)
    if new:
        yield Op(
            f"Tensor.new_{name}",
            lambda x, size, *_, **__: np.full(size, value),
            from_tensor,
            **fields,
        )


def ranges(make):
    cases = [(5,), (0,), (2, 7), (9, 1, -3)]
    if make.dtype in FLOATS:
        cases.append((-1, 1.5, 0.25))
    return [Call(*case, dtype=make.dtype) for case in cases]


OPS = [
    *filler("zeros", 0),
    *filler("ones", 1),
    *filler("full", 3, 3),
    *filler("empty", 0, through=then_zeroed),
    *filler("rand", 0, dtypes=INEXACT, through=then_zeroed_if_within(2**0.5), new=False),
    *filler("randn", 0, dtypes=INEXACT, through=then_zeroed_if_within(9), new=False),
    Op(
        "arange",
        lambda *bounds, dtype: np.arange(*bounds),
        ranges,
        REALS,
        forms="out",
        errors=[
            Raises(RuntimeError, "nonzero step", Call(0, 1, 0)),
            Raises(RuntimeError, "does not lead", Call(3, 1)),
        ],
    ),
]
