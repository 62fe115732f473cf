"""Losses that compare each element with its target."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats, to_real
from op_db.losses import REDUCTIONS, reduced
from tensor_checks import FLOATS, INEXACT, Maker


def chances(make, *shape):
    return make.exactly(make.rng.uniform(0.1, 0.9, shape))


def loss(
    name,
    formula,
    more,
    draws=(Maker.__call__,) * 2,
    errors=(),
    *,
    dtypes=FLOATS,
    weighted_mean=False,
    **fields,
):
    """`formula` gives the losses, and `more` the keywords of further samples of shape (2, 3)."""

    def reference(x, y, reduction="mean", weight=1, **options):
        losses = formula(x, y, **options)
        count = (np.ones(losses.shape) * (weight if weighted_mean else 1)).sum()
        if reduction == "batchmean":
            reduction, count = "mean", len(x)
        return reduced(losses * weight, reduction, count)

    def samples(make):
        def pair(*shape):
            return [draw(make, *shape) for draw in draws]

        yield from (Call(*pair(2, 3), reduction=reduction) for reduction in REDUCTIONS)
        yield Call(*pair())
        yield Call(*pair(0, 3), reduction="sum")
        yield from (Call(*pair(2, 3), **options) for options in more(make))

    refusals = [(ValueError, "'max'", (floats(2), floats(2)), {"reduction": "max"}), *errors]
    return Op(
        f"nn.functional.{name}",
        reference,
        samples,
        dtypes,
        errors=[Raises(error, text, Call(*args, **kw)) for error, text, args, kw in refusals],
        **fields,
    )


def weights(make):
    return [{"weight": (make.ids(3, below=3) + 0.5).to(to_real(make.dtype))}]


def huber(x, y, delta=1.0):
    size = abs(x - y)
    return np.where(size < delta, size**2 / 2, delta * (size - delta / 2))


def binary(p, y, pos_weight=1):
    return -(pos_weight * y * np.log(p) + (1 - y) * np.log(1 - p))


ONES = (floats(2), floats(2))
BINARY_ERRORS = [
    (ValueError, "the target has shape", (floats(2), floats(1)), {}),
    (RuntimeError, "does not broadcast", (*ONES, floats(3, 2)), {}),
]

OPS = [
    loss(
        "l1_loss",
        lambda x, y: abs(x - y),
        weights,
        dtypes=INEXACT,
        result=to_real,
        weighted_mean=True,
    ),
    loss("mse_loss", lambda x, y: (x - y) ** 2, weights, weighted_mean=True, variant="weighted"),
    loss(
        "huber_loss",
        huber,
        lambda make: [{"delta": 2.5}, *weights(make)],
        errors=[(RuntimeError, "positive", ONES, {"delta": 0})],
    ),
    loss(
        "smooth_l1_loss",
        lambda x, y, beta=1.0: huber(x, y, beta) / beta if beta else abs(x - y),
        lambda make: [{"beta": 2.5}, {"beta": 0}],
        errors=[(RuntimeError, "negative", ONES, {"beta": -1})],
    ),
    loss(
        "binary_cross_entropy",
        binary,
        weights,
        (chances, chances),
        [
            *BINARY_ERRORS,
            (RuntimeError, "every input", (2 * floats(2), floats(2)), {}),
            (RuntimeError, "every target", (floats(2), -floats(2)), {}),
        ],
    ),
    loss(
        "binary_cross_entropy_with_logits",
        lambda x, y, **options: binary(1 / (1 + np.exp(-x)), y, **options),
        lambda make: [*weights(make), {"pos_weight": make.positive(3)}],
        (Maker.__call__, chances),
        BINARY_ERRORS,
    ),
    loss(
        "kl_div",
        lambda x, y, log_target=False: np.exp(y) * (y - x) if log_target else y * (np.log(y) - x),
        lambda make: [{"reduction": "batchmean"}, {"log_target": True}],
        (Maker.__call__, chances),
    ),
]
