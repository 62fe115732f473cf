"""Losses."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, floats, longs
from op_db.pointwise import PAIRS
from op_db.reduce import log_softmax
from tensor_checks import FLOATS

REDUCTIONS = ("none", "mean", "sum")


def reduced(losses, reduction, count):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0.0):
    scores = np.moveaxis(x, min(x.ndim - 1, 1), -1)
    classes = scores.shape[-1]
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        shares, counted = np.moveaxis(target, min(x.ndim - 1, 1), -1), True
        count = scores[..., 0].size
    else:
        shares, counted = target[..., None] == np.arange(classes), target != ignore_index
        count = ((shares * weight).sum(-1) * counted).sum()
    shares = shares * (1 - label_smoothing) + label_smoothing / classes
    return reduced(-(scores * shares * weight).sum(-1) * counted, reduction, count)


def cross_entropy(x, *args, **options):
    return nll_loss(log_softmax(x, min(x.ndim - 1, 1)), *args, **options)


def class_indices(make):
    yield Call(make(4), make.ids(below=4))
    yield Call(make(0, 4), make.ids(0, below=4), reduction="sum")
    yield Call(make(2, 4, 3), make.ids(2, 3, below=4), reduction="none")
    yield Call(make(3, 4), crenel.tensor([2, -100, 0]))
    for reduction in REDUCTIONS:
        target = make.ids(7, below=3)
        yield Call(make(7, 3), target, make.positive(3), ignore_index=1, reduction=reduction)


def cross_entropies(make):
    yield from class_indices(make)
    yield Call(make(3, 4), make.ids(3, below=4), label_smoothing=0.25)
    target = make.ids(7, below=3)
    yield Call(make(7, 3), target, make.positive(3), ignore_index=1, label_smoothing=0.25)
    yield Call(make(4), make(4, low=0, high=1))
    for reduction in REDUCTIONS:
        shares, weight = make(2, 3, 2, low=0, high=1), make.positive(3)
        yield Call(make(2, 3, 2), shares, weight, reduction=reduction, label_smoothing=0.25)


CLASS_ERRORS = [
    Raises(IndexError, "out of bounds", Call(floats(2, 3), 3 * longs(2))),
    Raises(IndexError, "out of bounds", Call(floats(2, 3), -longs(2))),
    Raises(ValueError, "must have shape", Call(floats(2, 3), longs(3))),
    Raises(RuntimeError, "integers", Call(floats(2, 3), floats(2))),
    Raises(RuntimeError, "3 classes", Call(floats(2, 3), longs(2), floats(2))),
    Raises(ValueError, "'max'", Call(floats(2, 3), longs(2), reduction="max")),
]

OPS = [
    Op("nn.functional.nll_loss", nll_loss, class_indices, FLOATS, errors=CLASS_ERRORS),
    Op(
        "nn.functional.cross_entropy",
        cross_entropy,
        cross_entropies,
        FLOATS,
        errors=[
            *CLASS_ERRORS,
            Raises(RuntimeError, "from 0 to 1", Call(floats(2, 3), longs(2), label_smoothing=2)),
        ],
    ),
    Op(
        "nn.functional.mse_loss",
        lambda x, y, reduction="mean": reduced((x - y) ** 2, reduction, (x - y).size),
        lambda make: [
            Call(make(2, 3), make(2, 3)),
            Call(make(2, 1), make(3)),
            Call(make(2, 3), make(2, 3), reduction="none"),
            *(Call(make(*a), make(*b), reduction="sum") for a, b in PAIRS),
        ],
        FLOATS,
        errors=[Raises(ValueError, "'max'", Call(floats(2), floats(2), reduction="max"))],
    ),
]
