"""Normalisations other than layer norm. test_norms.py has the running statistics."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats
from tensor_checks import FLOATS, INEXACT


def affine(x, weight, bias):
    def along_channels(vector, default):
        return default if vector is None else vector.reshape(-1, *[1] * (x.ndim - 2))

    return x * along_channels(weight, 1) + along_channels(bias, 0)


def standardised(x, dims, eps):
    if x.size == 0:
        return x
    return (x - x.mean(dims, keepdims=True)) / np.sqrt(x.var(dims, keepdims=True) + eps)


def batch_norm(x, mean, var, weight=None, bias=None, training=False, eps=1e-5):
    if training:
        return affine(standardised(x, (0, *range(2, x.ndim)), eps), weight, bias)
    return affine(affine(affine(x, None, -mean), (var + eps) ** -0.5, None), weight, bias)


def instance_norm(x, mean=None, var=None, weight=None, bias=None, use_input_stats=True, eps=1e-5):
    if not use_input_stats:
        return batch_norm(x, mean, var, weight, bias, eps=eps)
    return affine(standardised(x, tuple(range(2, x.ndim)), eps), weight, bias)


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    rows = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    return affine(standardised(rows, 2, eps).reshape(x.shape), weight, bias)


def rms_norm(x, shape, weight=1, eps=0):
    return x / np.sqrt((x**2).mean(tuple(range(-len(shape), 0)), keepdims=True) + eps) * weight


def normalize(x, p=2, dim=1, eps=1e-12):
    sizes = np.atleast_1d(abs(x))
    if p == np.inf:
        norms = sizes.max(dim, keepdims=True)
    else:
        norms = (sizes**p).sum(dim, keepdims=True) ** (1 / p)
    return (x / np.maximum(norms, eps)).reshape(x.shape)


def cosine_similarity(x1, x2, dim=1, eps=1e-8):
    first, second = (normalize(x, 2, dim, eps) for x in np.broadcast_arrays(x1, x2))
    return (first * second).sum(dim)


def batch_norms(make):
    yield Call(make(4, 2), None, None, training=True)
    yield Call(make(2, 2, 3), None, None, make(2), make(2), training=True, eps=0.5)
    yield Call(make(0, 2), None, None, make(2), training=True)
    yield Call(make(1, 2), make(2), make.positive(2), bias=make(2))
    yield Call(make(2, 2, 1, 2), make(2), make.positive(2), make(2))


def instance_norms(make):
    yield Call(make(2, 2, 4))
    yield Call(make(1, 2, 2, 2), None, None, make(2), make(2), eps=0.5)
    yield Call(make(0, 2, 3), None, None, None, make(2))
    yield Call(make(2, 2, 1), make(2), make.positive(2), use_input_stats=False)


def group_norms(make):
    yield Call(make(2, 4), 1)
    yield Call(make(2, 4, 2), 2, make(4), make(4), eps=0.5)
    yield Call(make(1, 2, 2, 2), 2, make(2))
    yield Call(make(0, 4), 2, bias=make(4))


def rms_norms(make):
    yield Call(make.positive(5), (5,), eps=0)
    yield Call(make.positive(2, 4), (4,), make(4), eps=0.5)
    yield Call(make.positive(2, 2, 3), (2, 3), make(2, 3), eps=1e-5)
    yield Call(make(0, 4), (4,), make(4))


def normalizations(make):
    yield from (Call(make(2, 3), p) for p in (2, 1, 3, np.inf))
    yield Call(make(2, 3), dim=(0, 1))
    yield Call(make(3), dim=0, eps=50.0)
    yield Call(make(0, 3))


def similarities(make):
    yield Call(make(2, 3), make(2, 3))
    yield Call(make(2, 1, 3), make(2, 3), -1)
    yield Call(make(2, 1), make(3), eps=50.0)
    yield Call(make(0, 3), make(3))


X, THREE = floats(2, 3), floats(3)

OPS = [
    Op(
        "nn.functional.batch_norm",
        batch_norm,
        batch_norms,
        FLOATS,
        errors=[
            Raises(RuntimeError, "are needed", Call(X, None, None)),
            Raises(ValueError, "together", Call(X, THREE, None, training=True)),
            Raises(RuntimeError, "3 channels", Call(X, floats(2), THREE)),
            Raises(RuntimeError, "float64", Call(X, THREE, THREE, THREE.double())),
            Raises(ValueError, "single number", Call(X[:1], None, None, training=True)),
        ],
    ),
    Op(
        "nn.functional.instance_norm",
        instance_norm,
        instance_norms,
        FLOATS,
        errors=[Raises(ValueError, "single number", Call(X))],
    ),
    Op(
        "nn.functional.group_norm",
        group_norm,
        group_norms,
        FLOATS,
        errors=[
            Raises(RuntimeError, "equal groups", Call(X, 2)),
            Raises(RuntimeError, "equal groups", Call(X, 0)),
            Raises(RuntimeError, "(N, C, ...)", Call(THREE, 1)),
        ],
    ),
    Op("nn.functional.normalize", normalize, normalizations, INEXACT, forms="out"),
    *(
        op
        for scope in ("", "nn.functional.")
        for op in [
            Op(
                f"{scope}rms_norm",
                rms_norm,
                rms_norms,
                INEXACT,
                errors=[
                    Raises(RuntimeError, "end of the input's shape", Call(X, (2,))),
                    Raises(RuntimeError, "the weight has shape", Call(X, (3,), X)),
                ],
            ),
            Op(
                f"{scope}cosine_similarity",
                cosine_similarity,
                similarities,
                FLOATS,
                errors=[Raises(IndexError, "out of range", Call(X, X, 2))],
            ),
        ]
    ),
]
