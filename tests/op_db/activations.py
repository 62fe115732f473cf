"""The activations of `nn.functional`."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats, longs
from op_db.pointwise import each_shape, sigmoid
from tensor_checks import FLOATS, INEXACT, REALS


def wide(make, *shape):
    """Past every kink."""
    return make(*shape, low=-8, high=8)


def activation(name, reference, *options, dtypes=FLOATS, errors=()):
    def samples(make):
        yield from each_shape(make, wide)
        yield from (Call(wide(make, 12), **chosen) for chosen in options)

    return Op(f"nn.functional.{name}", reference, samples, dtypes, errors=errors)


def with_inplace(name, reference, *options, **fields):
    def on_a_copy(function, x, **kwargs):
        copy = x.clone()
        assert function(copy, **kwargs, inplace=True) is copy
        return copy

    written = activation(name, reference, *options, **fields)
    written.through, written.variant = on_a_copy, "inplace"
    return activation(name, reference, *options, **fields), written


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


def leaky_relu(x, negative_slope=0.01):
    return np.where(x > 0, x, x * negative_slope)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def hardsigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


def prelu(x, weight):
    return leaky_relu(
        x, weight.item() if weight.size == 1 else weight.reshape(-1, *[1] * (x.ndim - 2))
    )


def slopes(make):
    yield from (Call(make(*shape), make(3)) for shape in [(2, 3), (2, 3, 2), (0, 3)])
    yield from (Call(make(*a), make(*b)) for a, b in [((), (1,)), ((4,), (1,)), ((2, 3), ())])


def glu(x, dim=-1):
    values, gates = np.split(x, 2, dim)
    return values * sigmoid(gates)


OPS = [
    *with_inplace("silu", lambda x: x * sigmoid(x), dtypes=INEXACT),
    *with_inplace("mish", lambda x: x * np.tanh(softplus(x))),
    *with_inplace("elu", elu, {"alpha": -0.5}),
    *with_inplace("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    *with_inplace("leaky_relu", leaky_relu, {"negative_slope": -2.0}),
    *with_inplace("hardsigmoid", hardsigmoid),
    *with_inplace("hardswish", lambda x: x * hardsigmoid(x)),
    *with_inplace("relu6", lambda x: np.clip(x, 0, 6), dtypes=REALS),
    Op(
        "nn.functional.hardtanh",
        lambda x, min_val, max_val: np.clip(x, min_val, max_val),
        lambda make: each_shape(make, wide, min_val=1, max_val=5),
        REALS,
        errors=[
            Raises(ValueError, "is above", Call(floats(2), 1, 0)),
            Raises(RuntimeError, "does not fit", Call(longs(2).byte())),
        ],
    ),
    activation("softplus", softplus, {"beta": -2.0}, {"beta": 0.5, "threshold": 1.0}),
    activation("logsigmoid", lambda x: -softplus(-x)),
    Op(
        "nn.functional.prelu",
        prelu,
        slopes,
        FLOATS,
        errors=[
            Raises(RuntimeError, "one slope", Call(floats(3), floats(3))),
            Raises(RuntimeError, "one slope", Call(floats(2, 3), floats(1, 3))),
            Raises(RuntimeError, "weight is float64", Call(floats(3), floats(1).double())),
        ],
    ),
    Op(
        "nn.functional.glu",
        glu,
        lambda make: [Call(make(4)), Call(make(3, 2)), Call(make(4, 3), 0), Call(make(2, 0))],
        FLOATS,
        errors=[
            Raises(RuntimeError, "even size", Call(floats(3))),
            Raises(RuntimeError, "0-dim", Call(floats())),
            Raises(IndexError, "out of range", Call(floats(2), 1)),
        ],
    ),
]
