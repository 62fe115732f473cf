"""Random ops. An entry checks the support of the draws; test_random.py has their distributions."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, always, floats, longs, to_real
from op_db.pointwise import SHAPES
from tensor_checks import ALL, COMPLEX, FLOATS, INEXACT

NOT_COMPLEX = [dtype for dtype in ALL if dtype not in COMPLEX]


def zeroed_unless(is_stray):
    """Replaces each draw by whether it is one that cannot occur."""

    def through(draw, *args, **options):
        drawn = draw(*args, **options)
        return drawn.copy_(is_stray(drawn))

    return through


def outside(low, high):
    return lambda x: (x < low).logical_or(x > high)


def far(x):
    return x.abs() > 50


def with_each_shape(make, *args):
    return [Call(make(*shape), *args) for shape in SHAPES]


def zeros_like(x, *args, **options):
    return np.zeros(x.shape)


def in_place(name, dtypes, is_stray, arguments, *errors):
    """Each error is a fragment and the arguments that follow a float tensor."""
    return Op(
        f"Tensor.{name}",
        zeros_like,
        lambda make: [call for args in arguments for call in with_each_shape(make, *args)],
        dtypes,
        through=lambda draw, x, *args, **kw: zeroed_unless(is_stray)(draw, x.clone(), *args, **kw),
        errors=[Raises(RuntimeError, text, Call(floats(2), *args)) for text, *args in errors],
    )


def normals(make):
    def deviations(*shape):
        return crenel.tensor(make.rng.uniform(0.5, 2, shape)).to(to_real(make.dtype))

    yield from (Call(make(*shape), deviations(*shape)) for shape in SHAPES)
    yield Call(make(2, 1), deviations(3))
    yield Call(make(3), 0.5)
    yield Call(make(3), 0)


def sorted_draws(draw, *args, **options):
    drawn = draw(*args, **options)
    return drawn.copy_(crenel.tensor(sorted(drawn.tolist())))


OPS = [
    in_place("uniform_", INEXACT, far, [(), (-1, 3)], ("from <= to", 0, -1), ("within", 0, 1e39)),
    in_place("normal_", INEXACT, far, [(), (1, 0.5)], ("negative", 0, -1)),
    in_place("log_normal_", FLOATS, outside(1, 9), [(1, 0.1)], ("positive", 0, 0)),
    in_place("exponential_", FLOATS, outside(0, 50), [(), (3,)], ("positive", 0)),
    in_place("cauchy_", FLOATS, outside(1, 3), [(2, 1e-6)], ("positive", 0, -1)),
    in_place("geometric_", NOT_COMPLEX, outside(1, 1), [(1 - 1e-9,)], ("between 0 and 1", 0)),
    in_place("bernoulli_", NOT_COMPLEX, outside(1, 1), [(1,)], ("from 0 to 1", 1.5)),
    in_place(
        "random_",
        NOT_COMPLEX,
        outside(0, 1),
        [(2,), (0, 2)],
        ("is empty", 3, 3),
        ("wider dtype", 2**24 + 2),
    ),
    Op(
        "normal",
        lambda mean, std: np.zeros(np.broadcast(mean, std).shape),
        normals,
        INEXACT,
        forms="out",
        through=zeroed_unless(far),
        errors=[
            Raises(RuntimeError, "negative", Call(floats(2), -floats(2))),
            Raises(RuntimeError, "negative", Call(0, 1, (-1,))),
            Raises(TypeError, "size", Call(0, 1)),
        ],
    ),
    Op(
        "bernoulli",
        zeros_like,
        lambda make: [Call(make.exactly(make.rng.uniform(0.1, 0.9, shape))) for shape in SHAPES],
        FLOATS,
        forms="method out",
        through=zeroed_unless(lambda x: x * x != x),
        errors=[
            Raises(RuntimeError, "from 0 to 1", Call(floats(2) * np.nan)),
            Raises(RuntimeError, "does not broadcast", Call(floats(2), floats(3, 2))),
        ],
    ),
    Op(
        "randint",
        lambda *args, dtype: np.zeros(args[-1]),
        lambda make: [
            Call(*bounds, shape, dtype=make.dtype) for shape in SHAPES for bounds in [(2,), (0, 1)]
        ],
        NOT_COMPLEX,
        forms="out",
        through=zeroed_unless(outside(0, 1)),
        errors=[
            Raises(RuntimeError, "is empty", Call(0, (2,))),
            Raises(RuntimeError, "wider dtype", Call(-1, 5, (2,), dtype=crenel.uint8)),
        ],
    ),
    Op(
        "randint_like",
        lambda x, *bounds: np.full(x.shape, bounds[-1] - 1),
        lambda make: with_each_shape(make, 1) + with_each_shape(make, 1, 2),
        NOT_COMPLEX,
    ),
    Op(
        "randperm",
        lambda n, dtype: np.arange(n),
        lambda make: [Call(n, dtype=make.dtype) for n in (2, 1, 0)],
        NOT_COMPLEX,
        forms="out",
        through=sorted_draws,
        errors=[
            Raises(RuntimeError, "negative", Call(-1)),
            Raises(RuntimeError, "wider dtype", Call(258, dtype=crenel.bfloat16)),
        ],
    ),
    Op(
        "multinomial",
        lambda weights, count, *_: np.zeros((*weights.shape[:-1], count)),
        lambda make: [
            Call(make.positive(*rows, 4), *options)
            for rows in [(), (2,), (0,)]
            for options in [(1,), (4,), (9, True)]
        ],
        FLOATS,
        always(crenel.int64),
        forms="method out",
        through=zeroed_unless(outside(0, 3)),
        errors=[
            Raises(RuntimeError, "1 or 2 dims", Call(floats(), 1)),
            Raises(RuntimeError, "must be positive", Call(floats(2), 0)),
            Raises(RuntimeError, "without replacement", Call(floats(2), 3)),
            Raises(RuntimeError, "from 0 weights", Call(floats(0), 1, True)),
            Raises(RuntimeError, "has -1", Call(-floats(2), 1)),
            Raises(RuntimeError, "has inf", Call(floats(2) / 0, 1)),
            Raises(RuntimeError, "has 0 positive", Call(0 * floats(2), 1, True)),
            Raises(RuntimeError, "has 1 positive", Call(crenel.arange(2.0), 2)),
            Raises(RuntimeError, "floating", Call(longs(2), 1)),
        ],
    ),
]
