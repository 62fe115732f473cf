"""Padding and interpolation."""

import numpy as np

import crenel
from op_db.convolution import per_dim
from op_db.entry import Call, Op, Raises, floats
from op_db.pooling import adaptive_avg_pool
from tensor_checks import FLOATS


def pad(x, widths, mode="constant", value=0):
    pairs = np.reshape([*widths, *[0] * (2 * x.ndim - len(widths))], (-1, 2))[::-1].astype(int)
    cut = tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)
    added = np.maximum(pairs, 0)
    if mode == "constant":
        return np.pad(x[cut], added, constant_values=value) if x.ndim else x
    if mode == "circular":
        return np.pad(x[cut], added, "wrap")
    return np.pad(x, added, "edge" if mode == "replicate" else mode)[cut]


def paddings(make):
    yield Call(make(2, 3), (1, 2))
    yield Call(make(2, 3), (2, -1, 0, 1), value=1)
    yield Call(make(2, 3), (1, 0, -1, 0))
    yield Call(make(2, 0), (1, 1))
    yield Call(make(), ())
    for mode in ("reflect", "replicate", "circular"):
        yield Call(make(2, 4), (-1, 3), mode)
        yield Call(make(2, 1, 2, 3), (2, 1, 0, 1), mode)
    yield Call(make(1, 2, 1, 2), (3, 0, 1, 1, -1, 0), "replicate")


PAD_ERRORS = [
    Raises(RuntimeError, "two widths", Call(floats(2), (1,))),
    Raises(RuntimeError, "two widths", Call(floats(2), (1, 1, 1, 1))),
    Raises(RuntimeError, "cut more than", Call(floats(2), (-3, 5))),
    Raises(RuntimeError, "too large", Call(floats(2), (2**62, 2**62))),
    Raises(RuntimeError, "does not fit", Call(floats(2).byte(), (1, 1), value=300)),
    Raises(RuntimeError, "at most 1", Call(floats(1, 2), (2, 0), "reflect")),
    Raises(RuntimeError, "at most 2", Call(floats(1, 2), (0, 3), "circular")),
    Raises(RuntimeError, "leave nothing", Call(floats(1, 2), (-1, -1), "replicate")),
    Raises(RuntimeError, "takes no value", Call(floats(1, 2), (1, 1), "reflect", 1)),
    Raises(NotImplementedError, "after the channels", Call(floats(2), (1, 1), "reflect")),
    Raises(NotImplementedError, "not 'edge'", Call(floats(1, 2), (1, 1), "edge")),
]


def curve(mode, antialias, distance):
    x = abs(distance)
    if mode == "lanczos":
        return np.sinc(x) * np.sinc(x / 3) * (x < 3)
    if mode != "bicubic":
        return np.maximum(1 - x, 0)
    a = -0.5 if antialias else -0.75
    near, far = np.polyval([a + 2, -a - 3, 0, 1], x), a * np.polyval([1, -5, 8, -4], x)
    return np.where(x < 1, near, far) * (x < 2)


def resize_matrix(n, m, step, mode, align_corners, antialias):
    outputs = np.arange(m)
    if mode.startswith("nearest"):
        return np.eye(n)[((outputs + (mode != "nearest") / 2) * step).astype(int).clip(max=n - 1)]
    centres = np.linspace(0, n - 1, m) if align_corners else (outputs + 0.5) * step - 0.5
    if antialias:
        weights = curve(mode, True, (centres[:, None] - np.arange(n)) / max(step, 1))
        return weights / weights.sum(1, keepdims=True)
    extended = np.arange(-3, n + 3)
    return curve(mode, False, centres[:, None] - extended) @ np.eye(n)[extended.clip(0, n - 1)]


def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=None, **options):
    sizes = np.array(x.shape[2:])
    results = per_dim(size or (sizes * scale_factor).astype(int), len(sizes))
    if mode == "area":
        return adaptive_avg_pool(len(sizes), x, results)
    by_sizes = size or options.get("recompute_scale_factor")
    steps = sizes / results if by_sizes else 1 / per_dim(scale_factor, len(sizes))
    y = x
    for dim in zip(sizes, results, steps, strict=True):
        matrix = resize_matrix(*dim, mode, align_corners, options.get("antialias"))
        y = np.tensordot(y, matrix, (2, 1))
    return y if x.dtype.kind == "f" else np.floor(y + 0.5).clip(0, 255)


def interpolations(make):
    # The sizes keep a weighted mean of bytes from falling halfway between two.
    yield Call(make(2, 1, 4), 7)
    yield Call(make(1, 1, 4, 3), scale_factor=(0.6, 1.7), mode="nearest-exact")
    yield Call(make(1, 1, 1, 2, 2), scale_factor=2)
    yield Call(make(2, 1, 4), 6, mode="linear", align_corners=True)
    yield Call(make(1, 2, 3), 3, mode="linear")
    yield Call(make(1, 1, 3, 4), scale_factor=1.71, mode="bilinear")
    yield Call(make(1, 1, 3, 5), scale_factor=1.9, mode="bilinear", recompute_scale_factor=True)
    yield Call(make(1, 1, 2, 3, 1), (4, 1, 2), mode="trilinear", align_corners=True)
    yield Call(make(1, 1, 2, 5), (3, 3), mode="bicubic")
    yield Call(make(1, 1, 3, 2), (1, 4), mode="bicubic", align_corners=True)
    yield Call(make(0, 1, 2, 2), 3, mode="bilinear")
    for mode in ("bilinear", "bicubic", "lanczos"):
        yield Call(make(1, 1, 2, 7), (5, 3), mode=mode, antialias=True)


def interpolate_errors():
    x = floats(1, 1, 2, 2)
    return [
        Raises(ValueError, "either size or scale_factor", Call(x)),
        Raises(ValueError, "either size or scale_factor", Call(x, 2, 2.0)),
        Raises(ValueError, "has 3 values", Call(x, (1, 2, 3))),
        Raises(ValueError, "takes no align_corners", Call(x, 2, align_corners=False)),
        Raises(ValueError, "needs scale_factor", Call(x, 2, recompute_scale_factor=True)),
        Raises(ValueError, "antialias needs", Call(x, 2, antialias=True)),
        Raises(ValueError, "needs antialias", Call(x, 2, mode="lanczos")),
        Raises(NotImplementedError, "no mode 'linear'", Call(x, 2, mode="linear")),
        Raises(NotImplementedError, "1 to 3 more dims", Call(x[0, 0], 2)),
        Raises(RuntimeError, "at least 1", Call(x, scale_factor=0.1)),
        Raises(RuntimeError, "too large", Call(x, 2**62)),
    ]


OPS = [
    Op("nn.functional.pad", pad, paddings, errors=PAD_ERRORS),
    Op(
        "nn.functional.interpolate",
        interpolate,
        interpolations,
        (*FLOATS, crenel.uint8),
        errors=interpolate_errors(),
    ),
    Op(
        "nn.functional.interpolate",
        interpolate,
        lambda make: [Call(make(1, 2, 3, 5), scale_factor=0.7, mode="area")],
        FLOATS,
        variant="area",
    ),
]
